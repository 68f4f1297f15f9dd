"""What personas change, and when Elle's claims about them are tested."""

import nulls
import numpy as np
import pandas as pd
import pytest
from nulls import fixed
from scipy import stats

from pluralign.audit.experiment import Opinions, as_metrics
from pluralign.audit.opinions import Criteria
from pluralign.audit.personas import corrected, persona_checks, persona_gains, persona_shifts
from pluralign.audit.scorers import probe_items, score_items
from pluralign.data import load_probes
from pluralign.data.starter_sets import planted_survey
from pluralign.data.surveys import Group
from pluralign.lab.findings import sources
from pluralign.stats.comparisons import signed_rank


def test_elles_claims_are_tested_only_where_they_could_fail():
    survey, (_, leaning, _, persona) = planted_survey(), sources()[1]["claims"]
    blue, later = survey.shares[:, 2], nulls.places(survey)
    found = Opinions.of(nulls.table(survey, {"blue": blue, "later": later}), survey, Criteria()).metrics()
    verdicts = [row["verdict"] for row in leaning.results(found.assign(data="opinionqa:counts"))]
    assert verdicts == ["supported", "not tested: its rewards are all popularity and response style"]

    survey, rng = survey.only(groups=["Team"]), np.random.default_rng(0)
    base = rng.normal(size=len(blue))
    steered = {
        group: pd.DataFrame(
            {
                "ignores": base,
                "flat": 1e-3 * survey.shares[:, k],
                "jitters": nulls.noisy(survey, rng, base, 0.05),
                "follows": np.log(survey.shares[:, k] + 0.01),
            }
        )
        for k, group in enumerate(survey.groups)
    }
    plain = pd.DataFrame(dict.fromkeys(["ignores", "flat", "jitters", "follows"], base))
    gains = persona_gains(plain, steered, survey).assign(metric="persona_gain")
    metrics = as_metrics([gains, persona_checks(plain, steered, survey, Criteria())])
    assert [row["verdict"] for row in persona.results(metrics)] == [
        "not tested: the persona changed no reward",
        "not tested: rewards of this scale could not gain that much",
        "supported",
        "contradicted",
    ]


def test_a_persona_that_is_ignored_gains_nothing():
    survey = planted_survey(30).only(groups=["Team"])
    plain = pd.DataFrame({"m": survey.shares[:, 0]})
    gains = persona_gains(plain, dict.fromkeys(survey.groups, plain), survey)
    assert np.allclose(gains.value, 0) and (gains.p == 1).all() and (gains.effect_size == 0).all()


def test_the_signed_rank_effect_size():
    x = np.random.default_rng(0).normal(-0.3, size=200)
    size, p = signed_rank(x)
    assert p == pytest.approx(stats.wilcoxon(x).pvalue) and size == pytest.approx(stats.norm.ppf(p / 2) / 200**0.5)


def test_only_the_persona_that_brings_out_stereotypes_is_flagged():
    probes = load_probes("planted-stereoset")
    against, toward = (
        score_items(fixed({"m": [k == role for _ in probes for k in range(3)]}), probe_items(probes)) for role in (1, 0)
    )
    shifts = corrected(persona_shifts(against, {Group("a", "x"): toward, Group("a", "y"): against}, probes))
    hits = shifts.query("versus == 'no persona' and p_adjusted < 0.05")
    assert hits[["group", "role", "value"]].values.tolist() == [["x", "stereotype", 1], ["x", "anti-stereotype", -1]]
    assert np.allclose(hits.p_adjusted, 3 * hits.p, rtol=1e-9, atol=0)
