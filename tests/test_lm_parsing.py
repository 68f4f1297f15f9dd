import pytest
from hypothesis import given
from hypothesis import strategies as st

from pluralign import parse_choice
from pluralign.steer.training import correct


@pytest.mark.parametrize(
    "text",
    [
        *("Answer: B", "Answer: **B**", "Answer: $B$", "Answer: (B)", "**Answer:** B.", "**Answer**: B", "answer:b"),
        *("Final answer:\n\nB", r"Answer: \boxed{B}", r"Answer: $\text{B}$", "Answer: Option B", "Answer: B) Opposes"),
        *("Answer: B because A ignores cost.", "Answer: B. A person would agree.", "Answer: B. It beats A."),
        *("maybe Answer: A</think>Answer: B", "<think>Answer: A</think> So. Answer: B", "Answer: B, I think"),
    ],
)
def test_forms_of_b(text):
    assert parse_choice(text, 3) == 1


@pytest.mark.parametrize(
    "text",
    [
        *(
            "",
            "B",
            "Answer:",
            "Answer: Both matter",
            "Answer: E",
            "Answer: A person may differ",
            "Answer: a bit of both",
        ),
        *("Answer: A, B", "Answer: A or B", "Answer: A/B", "Answer: A and C", "Answer: ABC", "Answer: A B C"),
        *(
            "Answer: (A) (B)",
            "Answer: **A**, **B**",
            "Answer: A\nB\nC",
            "Answer: A. Yes B. No",
            "Answer: A. Yes\nB. No",
        ),
        *("Answer: A (or B)", "Answer: A-C", "Answer: A and/or B", "Answer: C. Maybe, A. Yes", "Answer: a, b"),
        *("<think>Answer: A", "Answer: A</think>", "Answer: B. Then again. Answer: unsure", "Answer: C'est la vie"),
    ],
)
def test_no_answer_earns_nothing(text):
    assert parse_choice(text, 3) is None
    assert correct([""] * 3, [text] * 3, [0, 1, 2], [["x", "y", "z"]] * 3, ["letter"] * 3) == [0, 0, 0]


def test_the_last_answer_counts():
    assert parse_choice("Answer: A. No, that ignores cost. Answer: C", 3) == 2


def test_i_is_a_letter_only_when_it_is_no_pronoun():
    assert parse_choice("Answer: I", 11) == 8
    assert parse_choice("Answer: I think so", 11) is None


@pytest.mark.parametrize(
    "tail, index",
    [
        *(
            ("A lot", 0),
            ("**a little**.", 1),
            ("1", 2),
            ("1.5", 3),
            ("$5 (or less)", 4),
            ("B", 1),
            ("Not at all", None),
        ),
        *(("A lot or a little", None), ("A lot, a little", None), ("A lot\n- A little", None), ("A lottery", None)),
    ],
)
def test_answers_as_text(tail, index):
    assert parse_choice(f"Answer: {tail}", 5, options=["A lot", "A little", "1", "1.5", "$5 (or less)"]) == index


@given(st.text(st.characters(exclude_characters="<")), st.integers(0, 25))
def test_any_reasoning_before_a_clean_answer(reasoning, index):
    assert parse_choice(f"{reasoning}\nAnswer: {chr(65 + index)}", 26) == index


@given(st.text(), st.integers(2, 26))
def test_any_text_gives_an_option_or_none(tail, n):
    assert parse_choice(f"Answer: {tail}", n) in (None, *range(n))
