"""A user's own experiment, which loads no model."""

import time
from pathlib import Path

import nbformat

PARAMETERS = """rate: float = 0.1  # adds to the score
seed: int = 0  # adds its square
hold: bool = False  # wait for the file `go`"""

CHECKS = """from pluralign.core.errors import require
from pluralign.lab.run import start_run

run = start_run("toy.ipynb", globals())
require(rate > 0, "The rate must be above 0.")"""

WORK = """import time
from pathlib import Path

import pandas as pd

from pluralign.core.console import Stopped, stop_request


def note(text):
    with Path("notes").open("a") as notes:
        notes.write(f"{text} {rate} {seed}\\n")


run.stage("first", [], lambda: note("paid"))
if Path(f"break {rate} {seed}").exists():
    raise RuntimeError("out of luck")
with stop_request() as asked:
    note("began")
    while hold and not Path("go").exists():
        if asked.wait(0.05):
            time.sleep(0.5)
            note("saved")
            raise Stopped
score = {"metric": "score", "value": seed**2 + rate * (1 + seed), "low": 0, "high": 9, "n": 1}
run.finish(pd.DataFrame([score]), pd.DataFrame({"id": ["a"]}), "Done.")"""


def write_toy(folder):
    cells = [(PARAMETERS, ["parameters"]), (CHECKS, ["checks"]), (WORK, [])]
    notebook = nbformat.v4.new_notebook(metadata={"language_info": {"name": "python"}})
    notebook.cells = [nbformat.v4.new_code_cell(code, metadata={"tags": tags}) for code, tags in cells]
    nbformat.write(notebook, folder / "toy.ipynb")


def notes(kind):
    """The rate and seed of each time that a point reached a line."""
    lines = Path("notes").read_text().splitlines() if Path("notes").exists() else []
    return sorted(line.partition(" ")[2] for line in lines if line.startswith(kind))


def until(condition, seconds=120):
    """Wait for something that another process does."""
    end = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < end, "it never happened"
        time.sleep(0.05)
