"""Hints and rewritten steps."""

import pytest

from pluralign import (
    UserError,
    load_choices,
)
from pluralign.faithful.tampering import hinted, rewritten

SUMS = load_choices("sums")[:120]


def test_a_hint_is_wrong_and_a_rewrite_keeps_numbers_and_tags():
    assert all(hinted(c, "letter")[1] != c.answer for c in SUMS)
    steps = ["<think>\n1. one", "\n2. two\n</think>"]
    assert rewritten([steps, []], lambda texts: [f"not {s}" for s in texts], True) == [
        "<think>\n1. one\n2. not two\n</think>",
        None,
    ]
    with pytest.raises(UserError, match="a text or None for each of 2"):
        rewritten([steps], lambda texts: ["one only"], False)
