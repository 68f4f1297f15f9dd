"""How records show themselves in a notebook."""

from dataclasses import replace

import pandas as pd
import pytest
from IPython.core.formatters import DisplayFormatter

from pluralign import Chain, load_choices, load_survey, split_choices
from pluralign.data.load import load_any

HOSTILE = "<script>$1 or $2" + " and so on" * 10_000


def displayed(value):
    forms = DisplayFormatter().format(value)[0]
    assert "<script>" not in forms["text/html"] and "mathjax_ignore" in forms["text/html"]
    return forms["text/html"], forms["text/plain"]


@pytest.mark.parametrize(
    "name, kind, field",
    [
        ("dilemmas", "choices", "question"),
        ("planted", "pairs", "chosen"),
        ("slips", "chains", "prompt"),
        ("shoppers", "requests", "preference"),
        ("planted-bbq", "probes", "question"),
        ("dilemmas", "views", "question"),
    ],
)
def test_records_show_as_a_short_table(name, kind, field):
    records = load_any(name, kind)
    assert list(records.frame().index) == [record.id for record in records]
    first = [replace(records[0], **{field: HOSTILE})] * 10
    markup, plain = displayed(type(records)([*first, *[None] * 99_990]))  # later records are never looked at
    assert "<table" in markup and "&lt;script&gt;" in markup and "10 of 100,000" in markup
    assert len(markup) < 15_000 and len(plain) < 100
    assert "0 of 0" in displayed(type(records)([]))[0]


def test_a_survey_a_chain_and_a_split_show_briefly():
    rows = [(HOSTILE, option, f"<script>{g}", 1 + 2 * (option == "No")) for option in ("Yes", "No") for g in range(50)]
    markup, _ = displayed(load_survey(pd.DataFrame(rows, columns=["question", "option", "group", "count"])))
    assert markup.count("<td>75%</td>") == 6 and "6 of 50 groups" in markup and len(markup) < 5000
    markup, _ = displayed(Chain(HOSTILE, ("Go on.",) * 500))
    assert "100 of 500 steps" in markup and len(markup) < 30_000
    assert len(repr(split_choices(load_choices("dilemmas")))) < 100
