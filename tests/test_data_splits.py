"""Splits keep each question on one side."""

from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pluralign import Choice, UserError, split_choices


def grid(questions, perspectives):
    return [
        Choice(f"{q}/{p}", f"Q {q}" + "." * (p % 2), ("x", "y"), 0, f"P{p}")
        for q in range(questions)
        for p in range(perspectives)
    ]


@given(st.integers(3, 30), st.integers(1, 6), st.integers(0, 100), st.randoms(use_true_random=False))
def test_a_split_keeps_clusters_together_whatever_the_order(questions, perspectives, seed, rng):
    choices = grid(questions, perspectives)
    split, again = split_choices(choices, seed=seed), split_choices(rng.sample(choices, len(choices)), seed=seed)
    parts = [split.train, split.validation, split.test]
    assert all(parts) and sum(map(len, parts)) == len(choices)
    assert sum(len({choice.cluster for choice in part}) for part in parts) == questions
    assert set(split.test) == set(again.test)


def test_held_out_perspectives_and_limits_are_counted():
    split = split_choices(grid(50, 10), perspectives=0.2, max_train=200, max_test=80)
    assert len({c.perspective for c in split.test} - {c.perspective for c in split.train}) == 2
    assert split.summary()["items"].tolist() == [200, 50, 80, 170]
    with pytest.raises(UserError, match="Did you mean 'P1'"):
        split_choices(grid(5, 2), perspective_names=["P11"])


def test_a_given_split_is_kept_unless_it_leaks():
    choices = [replace(c, split="test" if c.id.startswith("0/") else "train") for c in grid(10, 2)]
    split = split_choices(choices)
    assert split.test == choices[:2] and len(split.validation) == 2
    with pytest.raises(UserError, match="would leak"):
        split_choices([replace(choices[0], split="train"), *choices[1:]])
