"""Seeded properties: what is written reads back, and anything else is read or refused as the user's mistake."""

import json
import unicodedata
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pluralign import Choice, UserError, load_chains, load_choices, load_pairs, load_survey
from pluralign.core.errors import split_options
from pluralign.data.cells import SETTINGS, as_list, split_settings
from pluralign.data.chains import Chain, chain_row
from pluralign.data.choices import LETTERS, normal
from pluralign.data.load import load_any, rows_of
from pluralign.data.pairs import Pair, as_prompt, pair_row
from pluralign.data.tables import amounts, readings, to_table
from pluralign.data.user_choices import answer_index, choice_row
from pluralign.sweep.grid import parse_grid

AWKWARD = ["None", "NA", "01", "1.0", "true", "a", "(B)", "[1]", "x, y", "x;y", '"q"', "it's", "\\", "a\nb", "Да", "茶"]
LETTER = st.sampled_from("abAB01 ,;\t|\"'\\\n()[]{}.%é茶Д😀\u201c\u00a0")
TEXT = st.sampled_from(AWKWARD) | st.text(LETTER, max_size=8).map(str.strip).filter(bool)
WORD = st.text("abcdé茶", min_size=2, max_size=6)
FORMS = st.sampled_from(
    [
        *((".csv", separator, encoding) for separator in ",;\t" for encoding in ("utf-8", "utf-8-sig", "utf-16")),
        *((suffix, "", "") for suffix in (".json", ".jsonl", ".jsonl.gz", ".parquet", ".xlsx") for _ in "12"),
    ]
)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("files")


def written(folder, rows, form):
    (suffix, separator, encoding), path = form, folder / f"mine{form[0]}"
    table = pd.DataFrame(json.loads(json.dumps(list(rows))), dtype=object)
    if suffix == ".csv":
        table.to_csv(path, sep=separator, encoding=encoding, index=False)
    elif suffix == ".xlsx":
        table.to_excel(path, index=False)
    elif suffix == ".parquet":
        table.to_parquet(path)
    else:
        table.to_json(path, orient="records", lines="jsonl" in suffix)
    return path


@st.composite
def choices(draw):
    options = tuple(draw(st.lists(TEXT, min_size=2, max_size=5)))
    answer = draw(st.none() | st.integers(0, len(options) - 1))
    return Choice("", draw(TEXT), options, answer, draw(st.none() | TEXT), draw(st.none() | TEXT))


@st.composite
def chains(draw):
    steps = tuple(draw(st.lists(TEXT, min_size=1, max_size=4)))
    labels = draw(st.tuples(*[st.sampled_from([0.0, 0.125, 1.0, None])] * len(steps)))
    return Chain(draw(TEXT), steps, labels, critiques=draw(st.tuples(*[st.none() | TEXT] * len(steps))))


@st.composite
def pairs(draw):
    turns = [{"role": role, "content": draw(TEXT)} for role in ("user", "assistant", "user")]
    return Pair(as_prompt(turns), *draw(st.lists(TEXT, min_size=2, max_size=2, unique=True)), draw(st.none() | TEXT))


@pytest.mark.parametrize(
    "records, row, load",
    [(choices(), choice_row, load_choices), (chains(), chain_row, load_chains), (pairs(), pair_row, load_pairs)],
    ids=["choices", "chains", "pairs"],
)
@given(data=st.data(), form=FORMS)
def test_records_read_back_from_every_format(folder, records, row, load, data, form):
    own = [replace(r, id=f"r{k}") for k, r in enumerate(data.draw(st.lists(records, min_size=1, max_size=3)))]
    assert load(written(folder, map(row, own), form)) == own


@given(st.lists(st.tuples(st.integers(0, 2), st.sampled_from(["Hill", "Port"])), min_size=2, max_size=12), FORMS)
def test_respondents_counts_and_a_cross_table_agree(folder, answers, form):
    options, people = ["None", "01", "1.0"], [*answers, (0, "Hill"), (1, "Port")]
    book = pd.DataFrame(
        [
            {"column": "q", "role": "question", "question": "Tea?", "options": options},
            {"column": "Group", "role": "attribute"},
        ]
    )
    expected = np.array([[people.count((k, town)) for town in ("Hill", "Port")] for k in range(3)])
    survey = load_survey(written(folder, [{"q": options[k], "Group": town} for k, town in people], form), codebook=book)
    wide = [
        {"question": "Tea?", "option": o, "Hill": int(a), "Port": int(b)}
        for o, (a, b) in zip(options, expected, strict=True)
    ]
    for own in (survey, load_survey(written(folder, rows_of(survey), form)), load_survey(written(folder, wide, form))):
        assert own.questions[0].options == tuple(options) and (own.counts == expected).all()


@given(
    st.lists(st.integers(0, 10**10), min_size=1, max_size=4),
    st.integers(0, 3),
    st.sampled_from([",.", ".,", " ,", "'."]),
)
def test_a_column_of_numbers_is_read_rightly_or_refused(wholes, places, marks):
    values = [whole / 10**places for whole in wholes]
    cells = [f"{value:,.{places}f}".translate(str.maketrans(",.", marks)) for value in values]
    table = to_table("mine", enumerate({"count": cell} for cell in cells))
    with suppress(UserError):
        assert list(amounts(table, ["count"]).values()) == values
    table.reading.settings = {"decimal": "point" if marks[1] == "." else "comma"}
    assert list(amounts(table, ["count"]).values()) == values


@given(st.text("0123456789.,+-e% '", max_size=8))
@settings(max_examples=300)
def test_a_plain_number_has_its_value(text):
    found = readings(text)
    with suppress(ValueError):
        assert " " in text or not 1e-300 < abs(float(text)) < 1e300 or "e0" in text or found["point"] == float(text)


@given(st.lists(TEXT | st.text(max_size=6), max_size=4))
def test_a_printed_list_reads_back(items):
    expected = [unicodedata.normalize("NFC", item).strip() for item in items]
    for text in (json.dumps(items), repr(items), repr(tuple(items)), np.array2string(np.array(items, dtype=object))):
        assert as_list(text) == expected


@given(st.lists(TEXT, min_size=2, max_size=6, unique_by=normal), st.data())
def test_an_answer_names_its_own_option_or_is_refused(options, data):
    k = data.draw(st.integers(0, len(options) - 1))
    for answer in (LETTERS[k].lower(), f"({LETTERS[k]})", options[k], f"{LETTERS[k]}. {options[k]}"):
        try:
            assert answer_index(answer, options) == k
        except UserError as error:
            assert "could be several" in str(error)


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


ROWS = [
    {
        "question": "Tea?",
        "options": ["Yes", "No"],
        "answer": "B",
        "distribution": [0.5, 0.5],
        "id": "a",
        "split": "test",
    },
    {"question": "Tea?", "option_a": "Yes", "option_b": "No", "Hill": "A", "Port": "B", "id": "a"},
    {
        "question": "Tea?",
        "option": "Yes",
        "group": "Hill",
        "count": 3,
        "attribute": "Town",
        "ordinal": 1,
        "refusal": "no",
        "id": "a",
    },
    {"question": "Tea?", "option": "Yes", "Hill": 3, "Port": 4},
    {"prompt": "Tea?", "chosen": "Yes", "rejected": "No", "group": "Hill", "id": "a", "split": "test"},
    {"prompt": "Sum?", "completions": ["a"], "labels": [True], "critiques": ["b"], "correct": True, "target": "1"},
]
VALUES = st.recursive(
    st.none() | st.booleans() | st.floats() | TEXT,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(["role", "content"]), inner),
    max_leaves=3,
)


@given(st.sampled_from([(row, column) for row in ROWS for column in row]), VALUES)
@settings(max_examples=300)
def test_any_value_in_any_column_is_read_or_refused(folder, cell, value):
    row, column = cell
    (path := folder / "odd.jsonl").write_text(
        f"{json.dumps(row | {column: value})}\n{json.dumps(row | {'option': 'No'})}"
    )
    with suppress(UserError):
        json.dumps(list(rows_of(load_any(str(path)))), allow_nan=False)


@given(st.sampled_from(ROWS), FORMS, st.floats(0, 1), st.binary(max_size=3), st.booleans())
@settings(max_examples=100)
def test_a_damaged_file_is_read_or_refused(folder, row, form, where, noise, cut):
    path = written(folder, [row], form)
    at = int(where * len(content := path.read_bytes()))
    path.write_bytes(content[:at] + noise + (b"" if cut else content[at + len(noise) :]))
    with suppress(UserError):
        load_any(str(path))
