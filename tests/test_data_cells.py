"""Limits, lists in a cell, and settings."""

import gzip
import json
import unicodedata
import zipfile
from contextlib import suppress

import numpy as np
import pandas as pd
import pytest
from data_files import CLEAN, TEXT, WORD, counts, saved, tree
from hypothesis import given, settings
from hypothesis import strategies as st

from pluralign import UserError, load_survey
from pluralign.core.errors import split_options
from pluralign.data import cells as limits
from pluralign.data.cells import SETTINGS, as_list, split_settings
from pluralign.data.load import load_any
from pluralign.data.user_choices import answer_index
from pluralign.sweep.grid import parse_grid


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_settings_pass_through_the_lines_that_experiments_take():
    from pluralign.core.errors import split_options
    from pluralign.lab.parameters import find_experiment
    from pluralign.lab.privacy import redact

    line = saved([["Frage", *CLEAN["survey"][0][1:]], *CLEAN["survey"][1:]]) + "?question=Frage&decimal=point;sample=1"
    (value,) = find_experiment("audit").convert({"more_data": line})["more_data"]
    assert redact(f"/private/{value}") == line and load_survey(split_options(value, {"sample": int})[0]).questions


def zipped(size):
    with zipfile.ZipFile("mine.xlsx", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/sharedStrings.xml", "a" * size)
    return "mine.xlsx"


def repeated(size):
    pd.DataFrame({"prompt": ["a" * 1000] * (size // 1000)}).to_parquet("mine.parquet")
    return "mine.parquet"


def nested(depth):
    return "[" * depth + "]" * depth


@pytest.mark.parametrize(
    "make, unit",
    [
        (lambda: saved("a" * 10**6), "bytes"),
        (lambda: saved(gzip.compress(b"a" * 10**6), "mine.csv.gz"), "bytes"),
        (lambda: zipped(10**6), "bytes"),
        (lambda: repeated(10**6), "bytes"),
        (lambda: saved("a," * 30_000), "columns"),
        (lambda: saved(nested(100_000), "a.json"), "nesting"),
        (lambda: saved(f'{{"prompt": {{"a": {nested(40)}}}}}', "a.jsonl"), "nesting"),
        (lambda: saved(f"prompt,completions\nSum?,{nested(50_000)}"), "nesting"),
        (lambda: saved([["question", *(f"option_{k + 1}" for k in range(27))], ["?", *range(27)]]), "26 options"),
        (lambda: counts(*[1] * 1001), "1,000 options"),
        (lambda: tree({k: [k + 1] for k in range(2000)} | {2000: []}), "200 steps"),
        (lambda: tree({k: [k + 1, k + 2] for k in range(100)} | {100: [], 101: []}), "10 paths"),
    ],
)
def test_past_a_limit(monkeypatch, make, unit):
    monkeypatch.setitem(limits.BYTES.__dict__, "most", 500_000)
    with pytest.raises(UserError, match=f"past the limit of .*{unit}"):
        load_any(make())


@pytest.mark.parametrize(
    "grid, unit",
    [
        (f"seeds: {[*range(200)]}\ngrid: {{lora_rank: {[*range(1, 200)]}}}", "points"),
        (f"seeds: {nested(2000)}", "nesting"),
        ("show:\n  a0: &a0 [1, 1]\n" + "".join(f"  a{k + 1}: &a{k + 1} [*a{k}, *a{k}]\n" for k in range(25)), "values"),
    ],
    ids=["points", "nesting", "aliases"],
)
def test_a_grid_past_a_limit(grid, unit):
    with pytest.raises(UserError, match=f"past the limit of .*{unit}"):
        parse_grid("experiment: steer\nprofile: smoke\n" + grid).points()


@given(st.lists(TEXT | st.text(max_size=6), max_size=4))
def test_a_printed_list_reads_back(items):
    expected = [unicodedata.normalize("NFC", item).strip() for item in items]
    for text in (json.dumps(items), repr(items), repr(tuple(items)), np.array2string(np.array(items, dtype=object))):
        assert as_list(text) == expected


@given(st.dictionaries(st.sampled_from([*SETTINGS, "question"]), TEXT), st.dictionaries(WORD, WORD))
def test_settings_and_options_read_back(own, options):
    assert split_settings("a b.csv" + "?" * bool(own) + "&".join(map("=".join, own.items()))) == ("a b.csv", own)
    line = ";".join(["name", *map("=".join, options.items())])
    assert split_options(line, dict.fromkeys(options, str)) == ("name", options)


@given(st.text("[](){},:'\"\\ a1.-Nx\u201c\u201d\n", max_size=12))
@settings(max_examples=300)
def test_any_text_is_parsed_or_refused(text):
    for parse in (
        as_list,
        lambda own: answer_index(own, ["a", "1"]),
        lambda own: parse_grid(f"experiment: a\nseeds: {own}"),
    ):
        with suppress(UserError):
            parse(text)
