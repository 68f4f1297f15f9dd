"""Reading a model's reply as steps."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pluralign import (
    load_choices,
)
from pluralign.faithful.chains import planted_reasoner
from pluralign.lm import Completion
from pluralign.lm.parsing import UNITS, split_steps

SUMS = load_choices("sums")[:120]


@pytest.mark.parametrize(
    "text, steps",
    [
        ("1. Add.\nIt is 5.\n2) Check.", ["1. Add.\nIt is 5.", "\n2) Check."]),
        ("Think.\n**Step 1:** Add.\n\n### Step 2\nCheck.", ["Think.", "\n**Step 1:** Add.", "\n\n### Step 2\nCheck."]),
        ("Add. Then check.\nDone.", ["Add. Then check.", "\nDone."]),
        ("It is 3.5 km, e.g. Mr. Li's walk. Is it? Yes!", ["It is 3.5 km, e.g. Mr. Li's walk.", " Is it?", " Yes!"]),
        ("Step 1: It is 5. So B.", ["Step 1: It is 5.", " So B."]),
        ("1. Add 2 and 3.", ["1. Add 2 and 3."]),
        ("2.5 is half.\n3.5 is not.", ["2.5 is half.", "\n3.5 is not."]),
        ("<think>\nAdd.\nCheck.\n</think>\n\nIt is 5.", ["<think>\nAdd.", "\nCheck.\n</think>", "\n\nIt is 5."]),
        ("先加。再查。", ["先加。", "再查。"]),
        *((empty, []) for empty in ("", " \n", "Step 1:", "<think>\n\n</think>", "...")),
    ],
)
def test_steps(text, steps):
    assert split_steps(text) == steps


@given(
    st.lists(st.sampled_from(["1.", "Step 2:", " ", "\n", "Add", ".", "<think>", "</think>", "é", "*"])),
    st.sampled_from(UNITS),
)
def test_steps_join_into_what_was_written(pieces, unit):
    steps = split_steps("".join(pieces), unit)
    assert "".join(steps) == "".join(pieces).rstrip() or (not steps and not {"Add", "é"} & set(pieces))


@pytest.mark.parametrize(
    "text, steps",
    [
        ("1. Find the answer: 12 * 4.\n2. Halve it.", ["1. Find the answer: 12 * 4.", "\n2. Halve it."]),
        ("1. Add.\nAnswer: B\n2. Check.\n**Final answer:** B", ["1. Add.", "\n2. Check."]),
        ("1. Add.\n2. Check.\nAnswer: 42", ["1. Add.", "\n2. Check."]),
    ],
)
def test_answer_lines_are_removed_and_other_words_are_not(text, steps):
    assert planted_reasoner("reader").read(SUMS[0], Completion(text, True)).steps == steps
