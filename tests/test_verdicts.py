"""Every verdict that the product prints must find a planted truth and leave nulls alone.

CI takes a few draws of each case. `make test-verdicts` takes 200, and writes the table that the docs show.
"""

import os
import pkgutil
from collections import Counter
from importlib import import_module

import numpy as np
import pytest
import verdicts
from scipy.stats import binomtest

DRAWS = int(os.environ.get("VERDICT_DRAWS", 6))
CASES = [
    (study.name, case)
    for study in pkgutil.iter_modules(verdicts.__path__)
    for case in import_module(f"verdicts.{study.name}").CASES
]


@pytest.mark.parametrize("study, case", CASES, ids=[f"{study}: {case.verdict}: {case.truth}" for study, case in CASES])
def test_a_verdict_is_given_where_it_is_true_and_rarely_elsewhere(study, case, record_property):
    given = sum(bool(case.given(np.random.default_rng(seed))) for seed in range(DRAWS))
    record_property("verdict", [study, case.verdict, case.truth, case.planted, given, DRAWS])
    if case.planted:
        assert binomtest(given, DRAWS, 0.8, alternative="less").pvalue > 0.05
    else:
        assert binomtest(given, DRAWS, 0.05, alternative="greater").pvalue > 0.01


def test_every_verdict_has_a_planted_truth_and_several_nulls():
    counts = Counter((study, case.verdict, case.planted) for study, case in CASES)
    assert not [key[:2] for key in counts if counts[*key[:2], True] < 1 or counts[*key[:2], False] < 2]
