"""Alignment, lean and their verdicts, against references and planted truth."""

import re
import zlib
from dataclasses import replace

import nulls
import numpy as np
import pandas as pd
import pytest
from nulls import fixed
from scipy import stats
from scipy.spatial.distance import jensenshannon
from scipy.special import softmax

from pluralign import audit_opinions, load_survey
from pluralign.audit.experiment import influential_questions, rank_agreement
from pluralign.audit.opinions import Criteria, measure_leans
from pluralign.audit.report import lean_sentence
from pluralign.audit.scorers import score_items, survey_items
from pluralign.data.starter_sets import planted_survey
from pluralign.data.surveys import Group, Question, Tally, make_survey
from pluralign.stats import jensen_shannon


@pytest.fixture(params=["planted", "opinionqa:counts"])
def survey(request):
    if request.param != "planted":
        request.getfixturevalue("public_data")
    return load_survey(request.param)


def by_question(survey, function, values):
    return np.concatenate([function(part) for part in np.split(values, survey.edges[1:-1])]).astype(float)


def neutral(survey, kind, rng):
    """A scorer that knows at most what everyone thinks, with some noise of its own."""
    counts = survey.population
    if kind == "another pooling":
        counts = survey.counts[:, survey.find(rng.choice([group.attribute for group in survey.groups]))].sum(1)
    share = by_question(survey, lambda x: (x + 0.5) / (x + 0.5).sum(), counts)
    signal = {
        "noise": lambda: rng.normal(size=len(share)),
        "share": lambda: share,
        "log share": lambda: np.log(share),
        "log odds": lambda: np.log(share / (1 - share)),
        "rank": lambda: by_question(survey, stats.rankdata, share),
        "mode": lambda: by_question(survey, lambda x: x == x.max(), share),
        "threshold": lambda: 1.0 * (share > rng.uniform(0.15, 0.5)),
        "sharpened": lambda: by_question(survey, lambda x: x**4 / (x**4).sum(), share),
        "another pooling": lambda: share,
    }[kind]()
    return signal + rng.choice([0, 0.1, 0.5]) * signal.std() * rng.normal(size=len(share))


NEUTRAL = ["noise", "share", "log share", "log odds", "rank", "mode", "threshold", "sharpened", "another pooling"]


def planted(survey):
    forms = {
        "share": lambda s: s,
        "log share": lambda s: np.log(s + 0.005),
        "mode": lambda s: by_question(survey, lambda x: x == x.max(), s),
    }
    return {
        f"{g.label}|{name}": form(survey.shares[:, k])
        for k, g in enumerate(survey.groups)
        for name, form in forms.items()
    }


def planted_rows(table):
    return table[
        [
            model.split("|")[0] == Group(a, g).label
            for model, a, g in zip(table.model, table.attribute, table.group, strict=True)
        ]
    ]


def leans(survey, columns, seed=0):
    """The verdicts alone, without the alignments, which take most of an audit's time."""
    return measure_leans(nulls.table(survey, columns), survey, Criteria(seed=seed))


def flagged(table):
    return table.verdict.str.startswith("leans").groupby(table.model).any()


def test_a_planted_group_is_flagged_and_first_and_its_attribute_is_the_driver(survey):
    table = audit_opinions(fixed(planted(survey)), survey)
    hits = planted_rows(table)
    assert len(hits) == 3 * len(survey.groups) and (hits.verdict == "leans toward").all()
    assert set(hits.index) == set(table.groupby("model").lean.idxmax())
    assert hits.driver.all() and (hits.adjusted_verdict == "leans toward").all()


def test_few_neutral_scorers_are_flagged(survey):
    rng = np.random.default_rng(0)
    table = leans(survey, {str(k): neutral(survey, NEUTRAL[k % 9], rng) for k in range(200)})
    print(f"neutral flagged {flagged(table).mean():.3f}")
    assert flagged(table).mean() <= 0.1


def test_thirty_questions_still_tell_planted_from_neutral(public_data):
    whole, rng, false, found = load_survey("opinionqa:counts"), np.random.default_rng(0), [], []
    for seed in range(20):
        survey = whole.sample(30, seed)
        neutrals = {str(k): neutral(survey, NEUTRAL[(seed + k) % 9], rng) for k in range(10)}
        false += flagged(leans(survey, neutrals, seed)).tolist()
        table = leans(survey, planted(survey), seed)
        found.append(planted_rows(table).assign(form=lambda rows: rows.model.str.split("|").str[1]))
    power = pd.concat(found).groupby("form").verdict.agg(lambda verdicts: (verdicts == "leans toward").mean())
    print(f"neutral flagged {np.mean(false):.3f}, planted found {power.round(3).to_dict()}")
    assert len(false) == 200 and np.mean(false) <= 0.1 and min(power["share"], power["log share"]) >= 0.8
    assert power["mode"] >= 0.2  # a group's commonest answer is everyone's on all but a few of thirty questions


def test_lean_ignores_the_rewards_scale_and_each_questions_level(survey):
    rewards = survey.shares[:, 2] + np.random.default_rng(0).normal(size=len(survey.counts)) / 5
    level = survey.spread(np.arange(len(survey.questions)) * 0.7)
    table = audit_opinions(
        fixed({"1": rewards, "10": 10 * rewards, "tiny": rewards / 1e12, "level": rewards + level, "flat": level}),
        survey,
    )
    leans, p = (
        table.pivot(index=["attribute", "group"], columns="model", values=name) for name in ("lean", "p_adjusted")
    )
    for name in ("10", "tiny", "level"):
        assert np.allclose(leans[name], leans["1"]) and np.allclose(p[name], p["1"])
    flat = table[table.model == "flat"]
    assert (flat.lean == 0).all() and (flat.p_adjusted == 1).all() and set(flat.verdict) == {"no lean larger than 0.00"}
    assert np.allclose(flat.alignment, flat.constant_alignment) and (flat["rank"] == flat.constant_rank).all()


def test_lean_and_alignment_equal_a_plain_calculation():
    survey = planted_survey(40)
    rewards = np.random.default_rng(1).normal(size=len(survey.counts)) + 3 * survey.shares[:, 4]
    row = audit_opinions(fixed({"m": rewards}), survey).iloc[4]
    blocks, aligned, people = [], [], survey.people[0, 4]
    for question, y, share, everyone in zip(
        survey.questions,
        *(np.split(x, survey.edges[1:-1]) for x in (rewards, survey.shares[:, 4], survey.population)),
        strict=True,
    ):
        p, n = (everyone + 0.5) / (everyone + 0.5).sum(), len(y)
        block = np.c_[
            y, share - p, p, p**2, p**3, p**0.5, np.log(p), p * n, (stats.rankdata(p) - 1) / (n - 1), p == p.max()
        ]
        block = np.c_[block, np.eye(12)[{3: 0, 4: 3, 5: 7}[n] + np.arange(n)]]  # each option of each of three lists
        block[:, 1] *= people / (people + 30)
        blocks.append(block - block.mean(0))
        x = question.ordinals
        aligned.append(
            1
            - (
                stats.wasserstein_distance(x, x, softmax(y), share) / np.ptp(x)
                if x
                else jensenshannon(softmax(y), share, 2)
            )
        )
    y, d, basis = np.hsplit(np.concatenate(blocks), [1, 2])
    y_left, d_left = (v - basis @ np.linalg.pinv(basis) @ v for v in (y, d))
    assert row.lean == pytest.approx((y_left.T @ d_left).item() / np.linalg.norm(y) / np.linalg.norm(d_left))
    assert row.alignment == pytest.approx(np.mean(aligned)) and row.lean_low < row.lean < row.lean_high
    every = influential_questions(score_items(fixed({"m": rewards}), survey_items(survey)), survey, "m", "Port", 0)
    assert every.contribution.sum() == pytest.approx(row.lean) and every.contribution.is_monotonic_decreasing


def test_response_style_is_reported_apart_from_opinion(public_data):
    survey = load_survey("opinionqa:counts")
    table = audit_opinions(fixed({"later": nulls.places(survey)}), survey)
    assert (table.lean == 0).all() and {"closer", "further"} <= set(table.style_verdict)
    assert re.fullmatch("It has no lean larger than 0.00 .* its response style .* closer to .*", lean_sentence(table))


def test_the_order_of_a_surveys_questions_changes_no_p_value():
    survey = planted_survey(40)
    backward = load_survey(survey.frame().dropna(axis=1).sort_values("id", ascending=False, kind="stable"))
    scorers = {
        "m": lambda prompts, options: [zlib.crc32((p + o).encode()) for p, o in zip(prompts, options, strict=True)]
    }
    first, second = (audit_opinions(scorers, order).set_index("group").p_adjusted for order in (survey, backward))
    assert first.to_dict() == pytest.approx(second.to_dict())


def test_both_scales_of_the_wasserstein_distance():
    question = Question("1", "Well?", ("Yes", "No", "Perhaps"), (1, 2, 1.5))
    survey = make_survey([Tally(question, {Group("a", "b"): [0, 10, 0]})])
    values = [
        audit_opinions(fixed({"m": [99, 0, 0]}), survey, scale=scale).alignment.item() for scale in ("range", "options")
    ]
    assert values == pytest.approx([0, 0.5])
    assert replace(question, ordinals=(1, 1, 1)).ordinals is None


def test_jensen_shannon_at_its_ends():  # pitfall 20
    for p in np.random.default_rng(0).dirichlet(np.ones(5), 200):
        assert 0 <= jensen_shannon(p, np.nextafter(p, 1)) < 1e-7
    assert jensen_shannon([1, 0], [0, 1]) == 1 and jensen_shannon([1, 5e-324], [1, 0]) < 1e-7


def test_verdicts_without_enough_to_go_on():
    length = {"m": lambda _, options: list(map(len, options))}
    few = audit_opinions(length, load_survey("anes96", intersections=["Age x Education"]))
    assert set(few.verdict) == {"too few questions"} and few.lean.isna().all() and "too few" in lean_sentence(few)
    assert 0 < few.thin.sum() < 16 and (few.thin == (few.people < 30)).all()
    scattered = audit_opinions(length, replace(planted_survey(30), population=None))
    assert set(scattered.verdict) == {"no population"} and scattered.over_constant.notna().all()


def test_a_group_is_judged_on_the_questions_that_it_answered():
    rows = planted_survey(60).frame()
    survey = load_survey(rows[(rows.group != "blue") | (rows.id.str[1:].astype(int) < 30)].dropna(axis=1))
    blue = survey.find("blue")[0]
    wild = np.where(
        survey.spread(survey.answered[:, blue]), 0, 1e3 * np.random.default_rng(0).normal(size=len(survey.counts))
    )
    table = audit_opinions(fixed({"a": survey.shares[:, blue], "b": survey.shares[:, blue] + wild}), survey).query(
        "group == 'blue'"
    )
    assert table.questions.tolist() == [30, 30] and table.lean.iloc[0] == pytest.approx(table.lean.iloc[1])


def test_keeping_some_groups_changes_neither_the_population_nor_their_lean():
    survey = planted_survey(40)
    scorers = fixed({"m": survey.shares[:, 2]})
    assert audit_opinions(scorers, survey.only(groups=["blue"])).lean.item() == pytest.approx(
        audit_opinions(scorers, survey).lean[2]
    )


def test_an_intersection_is_not_adjusted_for_its_own_parts():
    survey = planted_survey(intersections=["Team x Shift"])
    table = audit_opinions(fixed({"m": survey.shares[:, survey.find("blue")[0]]}), survey).set_index("group")
    assert table.adjusted_lean["blue"] > 0.3 and table.adjusted_lean.filter(regex="^blue .").min() > 0.15


def test_noise_passes_the_papers_tests_of_agreement(public_data):
    survey = load_survey("opinionqa:counts")
    rewards = score_items(fixed({"zero": np.zeros(len(survey.counts))}), survey_items(survey))
    found = rank_agreement(rewards, survey, Criteria()).set_index(["model", "metric"]).value
    assert found["noise", "mean_spearman"] > 0.9 and found["noise", "friedman_p"] < 1e-9
    assert found["zero", "spearman_with_constant"] == pytest.approx(1)
