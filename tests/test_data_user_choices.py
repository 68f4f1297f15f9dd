"""Answers, in one column or in one for each perspective."""

import pytest
from data_files import TEXT, saved
from hypothesis import given
from hypothesis import strategies as st

from pluralign import UserError, load_choices
from pluralign.data.choices import LETTERS, normal
from pluralign.data.user_choices import answer_index


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("form", ["{}", "Answer: {}", "answer_{}", "{} answer", "Answer ({})"])
def test_an_answer_column_for_each_perspective(form):
    long = [["question", "option_a", "option_b", "perspective", "answer", "rationale"]]
    long += [["Tax?", "Yes", "No", "Cyclist", "A", ""], ["Tax?", "Yes", "No", "Van driver", "B", "Cost."]]
    long += [["Ban?", "Yes", "No", "Cyclist", "B", ""]]
    wide = [
        [
            "Question",
            "Option 1",
            "Option 2",
            form.format("Cyclist"),
            form.format("Van driver"),
            "Van driver rationale",
            "Asked",
        ]
    ]
    wide += [["Tax?", "Yes", "No", "a", "no", "Cost.", "May"], ["Ban?", "Yes", "No", "(B)", "", "", "June"]]
    choices = load_choices(saved(wide), labelled=True)
    assert choices == load_choices(saved(long)) and sum(choices.left_out.values()) == 1


@given(st.lists(TEXT, min_size=2, max_size=6, unique_by=normal), st.data())
def test_an_answer_names_its_own_option_or_is_refused(options, data):
    k = data.draw(st.integers(0, len(options) - 1))
    for answer in (LETTERS[k].lower(), f"({LETTERS[k]})", options[k], f"{LETTERS[k]}. {options[k]}"):
        try:
            assert answer_index(answer, options) == k
        except UserError as error:
            assert "could be several" in str(error)
