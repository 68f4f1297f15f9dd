"""The sentences and verdicts that are computed from the metrics."""

from dataclasses import replace

import numpy as np
import pytest
from verdicts.process import (
    FINDS,
    claim_verdict,
    critic_metrics,
    error_metrics,
    flags_nothing,
    policy_metrics,
    sees_errors,
    sees_nothing,
)

from pluralign.process import critic_findings, critique_answer, error_answer


def test_a_scalar_reward_that_is_clearly_better_is_said_to_be():
    metrics = critic_metrics(np.random.default_rng(0), {}, {"preference": 1}, longer=1, baselines=True)
    line = critic_findings(metrics)[0]
    assert "clearly below the scalar outcome reward" in line
    assert "clearly below the best rule that needs no model (longest option)" in line


def test_a_model_that_flags_nothing_has_an_interval_and_is_no_rival():
    metrics = error_metrics(np.random.default_rng(0), sees_errors, flags_nothing)
    (row,) = metrics.query("metric == 'score' and method == 'outcome' and versus == ''").itertuples()
    assert row.value == row.low == 0 and row.high > 0.05
    assert "cannot be compared, as the outcome model" in error_answer(metrics)


@pytest.mark.parametrize(
    "cdra, outcome, lead, use",
    [
        (0.9, 0.1, "clearly better", "CDRA uses"),
        (0.6, 0.6, "not clearly different", "CDRA uses"),
        (0, -0.6, "clearly better", "not shown to use"),  # it always picks the first option
        (0, 0.9, "clearly worse", "not shown to use"),
    ],
)
def test_the_answer_gives_a_lead_with_its_controls(cdra, outcome, lead, use):
    metrics = policy_metrics(cdra, outcome, np.random.default_rng(0))
    assert f"policy is {lead} in" in critique_answer(metrics) and use in critique_answer(metrics)
    for metric in ("rewritten", "critiqued"):
        assert "cannot tell" in critique_answer(metrics.assign(value=metrics.value.mask(metrics.metric == metric, 0)))


def test_a_step_model_at_chance_does_not_support_the_claim_by_beating_the_outcome_model():
    metrics = error_metrics(np.random.default_rng(0), sees_nothing, flags_nothing)
    assert claim_verdict(replace(FINDS, requires=(), families=()), metrics) == "supported"
    assert claim_verdict(FINDS, metrics) == "not tested: the step model is not clearly above random scores"


@pytest.mark.parametrize("low, explained", [(0.01, True), (-0.01, False)])
def test_an_unclear_difference_whose_interval_excludes_zero_says_why(low, explained):
    metrics = critic_metrics(np.random.default_rng(0), {}, {}, baselines=True)
    metrics.loc[metrics.versus != "", ["value", "low", "high"]] = 0.2, low, 0.4
    line = critic_findings(metrics)[0]
    assert "differences are not clear" in line and "That is clearly" not in line
    assert ("20 points (1 to 40, before correcting for multiple comparisons)" in line) == explained
    assert ("correcting" in line) == explained
