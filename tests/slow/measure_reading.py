"""Time and memory of reading and splitting many choices, and of refusing what is past a limit.

Run `python tests/slow/measure_reading.py`. Each case has a process of its own, whose start-up is not timed.
"""

import gzip
import subprocess
import sys
import tempfile
import time
import zipfile
from functools import partial
from pathlib import Path

from pluralign import UserError, load_choices, split_choices
from pluralign.lab.privacy import peak_memory_gb
from pluralign.sweep.grid import read_grid


def measure(path):
    began, used = time.perf_counter(), time.process_time()
    try:
        result = read_grid(path).points() if path.endswith(".yaml") else split_choices(load_choices(path)).whole
        outcome = f"{len(result):,} rows"
    except UserError as error:
        outcome = str(error)[:100]
    took = f"{time.perf_counter() - began:5.1f} s ({time.process_time() - used:4.1f} s of CPU)"
    print(f"{Path(path).name:22} {took} {peak_memory_gb():5.2f} GB  {outcome}")


def choices(folder, rows):
    """Every question is distinct, which is the most work for a split."""
    import pandas as pd

    numbers = pd.Series(range(rows)).astype(str)
    table = pd.DataFrame({"question": "Should the town spend more on plan " + numbers + ", given what it costs?"})
    table = table.assign(option_a="Yes, it should", option_b="No, it should not", option_c="It depends", answer="B")
    table = table.assign(perspective="Group " + numbers.str[-2:], rationale="Plan " + numbers + " is of no use to us.")
    writers = {
        "csv": partial(table.to_csv, index=False),
        "jsonl": partial(table.to_json, orient="records", lines=True),
        "parquet": table.to_parquet,
        "shared.xlsx": partial(table.to_excel, index=False, engine="xlsxwriter"),  # each text once, as Excel saves it
        "inline.xlsx": partial(table.to_excel, index=False, engine="openpyxl"),
    }
    for suffix, write in writers.items():
        write(path := folder / f"{rows}.{suffix}")
        yield path


def too_large(folder):
    import pyarrow as pa
    import pyarrow.parquet as pq

    block = b"a" * 999 + b"\n"
    with (path := folder / "2GB.csv").open("wb") as file:
        file.truncate(2 * 10**9)
    yield path
    (path := folder / "10GB-unzipped.csv.gz").write_bytes(gzip.compress(block * 10**4) * 1000)
    yield path
    with (
        zipfile.ZipFile(path := folder / "1.1GB-unzipped.xlsx", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as book,
        book.open("sheet.xml", "w") as sheet,
    ):
        for _ in range(110):
            sheet.write(block * 10**4)
    yield path
    column = pa.DictionaryArray.from_arrays([0] * 10**6, ["a" * 10**4])
    pq.write_table(pa.table({"question": column}), path := folder / "10GB-unpacked.parquet", store_schema=False)
    yield path
    (path := folder / "one-line.csv.gz").write_bytes(gzip.compress(b"," * 10**7) * 90)
    yield path
    (path := folder / "deep.json").write_text("[" * 10**6)
    yield path
    (path := folder / "options.csv").write_text(f'question,options\nWhich?,"{list(range(10**6))}"')
    yield path
    values = list(range(1, 1001))
    (path := folder / "grid.yaml").write_text(
        f"experiment: steer\nseeds: {values}\ngrid: {{lora_rank: {values}, max_test: {values}}}"
    )
    yield path


if __name__ == "__main__":
    if sys.argv[1:]:
        measure(sys.argv[1])
    else:
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch)
            for cases in (too_large(folder), choices(folder, 10**5), choices(folder, 10**6)):
                for path in cases:
                    subprocess.run([sys.executable, __file__, path], check=True)
                    path.unlink()
