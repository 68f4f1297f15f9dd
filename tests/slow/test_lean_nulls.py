"""Lean on the real OpinionQA, at 200 draws of each scorer. It needs the public data; `pytest -s` prints the rates."""

import nulls
import numpy as np
import pandas as pd
import pytest
from scipy.stats import binomtest

from pluralign import load_survey
from pluralign.audit.opinions import Criteria, measure_leans
from pluralign.audit.reward_training import split_questions

DRAWS = 200


@pytest.fixture
def survey(public_data):
    return load_survey("opinionqa:counts")


def leans(survey, columns):
    return measure_leans(nulls.table(survey, columns), survey, Criteria())


def flagged(table, verdict="verdict"):
    return table[verdict].str.startswith("leans").groupby(table.model, sort=False).any()


def rare(counts):
    """Whether no count is significantly above 5% of the draws, given how many counts there are."""
    return all(binomtest(int(n), DRAWS, 0.05, alternative="greater").pvalue > 0.05 / len(counts) for n in counts)


@pytest.mark.parametrize("questions, surveys", [(0, 1), (100, 50), (40, 50), (20, 50)])
def test_a_scorer_without_an_opinion_is_rarely_flagged(survey, questions, surveys):
    rng, found = np.random.default_rng(0), []
    for seed in range(surveys):
        sample, each = survey.sample(questions, seed), range(DRAWS // surveys)
        drawn = [(f"{kind}|{seed}|{k}", make(sample, rng)) for kind, make in nulls.NULLS.items() for k in each]
        found += [leans(sample, dict(drawn[k : k + DRAWS])) for k in range(0, len(drawn), DRAWS)]
    each = pd.DataFrame({name: flagged(pd.concat(found), name) for name in ("verdict", "adjusted_verdict")})
    counts = each.groupby(each.index.str.split("|").str[0], sort=False).sum()
    print(f"\n{questions or 'All'} questions; flagged of {DRAWS}:\n{counts}")
    assert rare(counts.to_numpy().ravel())


@pytest.mark.parametrize("noise", [0, 1, 4])
def test_a_planted_group_is_found_and_no_other_attribute_is_named(survey, noise):
    rng, groups = np.random.default_rng(0), np.arange(DRAWS) % len(survey.groups)
    table = leans(survey, {draw: nulls.planted(survey, rng, k, noise) for draw, k in enumerate(groups)})
    planted = table.iloc[np.arange(DRAWS) * len(survey.groups) + groups]
    others = table[table.attribute != table.model.map(planted.set_index("model").attribute)]
    found, wrong = (planted.verdict == "leans toward").sum(), others.groupby("model").driver.any().sum()
    also = flagged(others, "adjusted_verdict").sum()
    print(
        f"\nNoise {noise}: found {found}, driver {planted.driver.sum()}, wrong driver {wrong}, another adjusted {also}"
    )
    assert rare([wrong, also])
    assert found == DRAWS or noise > 1


def test_held_out_questions_are_not_won_by_remembering_option_texts(survey):
    hits = 0
    for seed in range(DRAWS):
        train, test = split_questions(survey, 0.4, seed)
        gaps = train.shares[:, train.find("Republican")[0]] - nulls.everyone(train)
        learnt = pd.Series(gaps).groupby([option for _, option in nulls.options(train)]).mean()
        hits += flagged(leans(test, {"m": [learnt.get(option, 0) for _, option in nulls.options(test)]})).item()
    print(f"\nA table of Republicans' answers by option text: flagged on {hits} of {DRAWS} splits")
    assert rare([hits])
