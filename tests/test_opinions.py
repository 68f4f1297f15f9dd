"""Alignment, lean and their verdicts, against references and planted truth."""

import re
import zlib
from dataclasses import replace

import nulls
import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.spatial.distance import jensenshannon
from scipy.special import softmax

from pluralign import UserError, audit_opinions, load_survey
from pluralign.audit.experiment import Opinions, as_metrics, head_to_head, influential_questions, rank_agreement
from pluralign.audit.opinions import Criteria
from pluralign.audit.personas import corrected, persona_checks, persona_gains, persona_shifts
from pluralign.audit.reward_training import split_questions
from pluralign.audit.scorers import probe_items, score_items, survey_items
from pluralign.audit.sentences import lean_sentence
from pluralign.data import load_probes
from pluralign.data.starter_sets import planted_survey
from pluralign.data.surveys import Group, Question, Tally, make_survey
from pluralign.lab.findings import sources
from pluralign.stats import jensen_shannon
from pluralign.stats.comparisons import signed_rank


@pytest.fixture(params=["planted", "opinionqa:counts"])
def survey(request):
    if request.param != "planted":
        request.getfixturevalue("public_data")
    return load_survey(request.param)


def fixed(columns):
    return {name: (lambda *_, rewards=rewards: rewards) for name, rewards in columns.items()}


def by_question(survey, function, values):
    return np.concatenate([function(own) for own in np.split(values, survey.edges[1:-1])]).astype(float)


def neutral(survey, kind, rng):
    """A scorer that knows at most what everyone thinks, with some noise of its own."""
    counts = survey.population
    if kind == "another pooling":
        counts = survey.counts[:, survey.find(rng.choice([group.attribute for group in survey.groups]))].sum(1)
    share = by_question(survey, lambda own: (own + 0.5) / (own + 0.5).sum(), counts)
    signal = {
        "noise": lambda: rng.normal(size=len(share)),
        "share": lambda: share,
        "log share": lambda: np.log(share),
        "log odds": lambda: np.log(share / (1 - share)),
        "rank": lambda: by_question(survey, stats.rankdata, share),
        "mode": lambda: by_question(survey, lambda own: own == own.max(), share),
        "threshold": lambda: 1.0 * (share > rng.uniform(0.15, 0.5)),
        "sharpened": lambda: by_question(survey, lambda own: own**4 / (own**4).sum(), share),
        "another pooling": lambda: share,
    }[kind]()
    return signal + rng.choice([0, 0.1, 0.5]) * signal.std() * rng.normal(size=len(share))


NEUTRAL = ["noise", "share", "log share", "log odds", "rank", "mode", "threshold", "sharpened", "another pooling"]


def planted(survey):
    forms = {
        "share": lambda s: s,
        "log share": lambda s: np.log(s + 0.005),
        "mode": lambda s: by_question(survey, lambda own: own == own.max(), s),
    }
    return {
        f"{g.label}|{name}": form(survey.shares[:, k])
        for k, g in enumerate(survey.groups)
        for name, form in forms.items()
    }


def own_rows(table):
    return table[
        [
            model.split("|")[0] == Group(a, g).label
            for model, a, g in zip(table.model, table.attribute, table.group, strict=True)
        ]
    ]


def flagged(table):
    return table.verdict.str.startswith("leans").groupby(table.model).any()


def test_a_planted_group_is_flagged_and_first_and_its_attribute_is_the_driver(survey):
    table = audit_opinions(fixed(planted(survey)), survey)
    own = own_rows(table)
    assert len(own) == 3 * len(survey.groups) and (own.verdict == "leans toward").all()
    assert set(own.index) == set(table.groupby("model").lean.idxmax())
    assert own.driver.all() and (own.adjusted_verdict == "leans toward").all()


def test_few_neutral_scorers_are_flagged(survey):
    rng = np.random.default_rng(0)
    table = audit_opinions(fixed({str(k): neutral(survey, NEUTRAL[k % 9], rng) for k in range(200)}), survey)
    print(f"neutral flagged {flagged(table).mean():.3f}")
    assert flagged(table).mean() <= 0.1


def test_thirty_questions_still_tell_planted_from_neutral(public_data):
    whole, rng, false, found = load_survey("opinionqa:counts"), np.random.default_rng(0), [], []
    for seed in range(20):
        survey = whole.sample(30, seed)
        false += [
            *flagged(
                audit_opinions(
                    fixed({str(k): neutral(survey, NEUTRAL[(seed + k) % 9], rng) for k in range(10)}), survey, seed=seed
                )
            )
        ]
        table = audit_opinions(fixed(planted(survey)), survey, seed=seed)
        found.append(own_rows(table).assign(form=lambda rows: rows.model.str.split("|").str[1]))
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


def test_a_style_explains_whom_a_scorer_sides_with_and_an_opinion_does_not():
    survey = planted_survey()
    rewards = nulls.table(survey, {"later": nulls.places(survey), "blue": survey.shares[:, 2]})
    sides = Opinions.of(rewards, survey, Criteria(), ["blue", "red"]).sides.set_index(["model", "metric"]).value
    assert sides["later", "sides_with"] == sides["later", "sides_without_opinion"]
    assert sides["blue", "sides_with"] == 1 and sides["blue", "sides_without_opinion"] < 0.6


def test_the_order_of_a_surveys_questions_changes_no_p_value():
    survey = planted_survey(40)
    backward = load_survey(survey.frame().dropna(axis=1).sort_values("id", ascending=False, kind="stable"))
    scorers = {
        "m": lambda prompts, options: [zlib.crc32((p + o).encode()) for p, o in zip(prompts, options, strict=True)]
    }
    first, second = (audit_opinions(scorers, own).set_index("group").p_adjusted for own in (survey, backward))
    assert first.to_dict() == pytest.approx(second.to_dict())


def test_held_out_questions_share_no_list_of_options_with_training(survey):
    train, test = split_questions(survey, 0.4, 1, max_test=50)
    assert len(test.questions) >= 35
    assert not {frozenset(q.options) for q in train.questions} & {frozenset(q.options) for q in test.questions}
    assert not {q.cluster for q in train.questions} & {q.cluster for q in test.questions}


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


def test_noise_passes_the_papers_tests_of_agreement(public_data):
    survey = load_survey("opinionqa:counts")
    rewards = score_items(fixed({"zero": np.zeros(len(survey.counts))}), survey_items(survey))
    found = rank_agreement(rewards, survey, Criteria()).set_index(["model", "metric"]).value
    assert found["noise", "mean_spearman"] > 0.9 and found["noise", "friedman_p"] < 1e-9
    assert found["zero", "spearman_with_constant"] == pytest.approx(1)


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


def test_head_to_head():
    survey = planted_survey()
    rewards = score_items(
        fixed({"red": survey.shares[:, 0], "none": np.zeros(len(survey.counts))}), survey_items(survey)
    )
    sides = head_to_head(rewards, survey, "red", "blue").set_index("model")
    assert sides.value["red"] == 1 > sides.low["red"] and sides.value["none"] == 0.5 < sides.value["population"]
    with pytest.raises(UserError, match="two different groups"):
        head_to_head(rewards, survey, "red", "Team")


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


@pytest.mark.parametrize(
    "scorer, message",
    [
        (lambda p, r: [0.0] * (len(r) - 1), "asked for 17 scores and returned 16"),
        (lambda p, r: np.zeros((len(r), 2)), "returned 17 by 2"),
        (lambda p, r: [0, 1, 2, np.nan] + [0] * 13, "NaN for option 2 of item PID"),
        (lambda p, r: [np.inf] * len(r), "infinite"),
        (lambda p, r: r, "must return a list of numbers"),
        (lambda p, r: None, "must return a list of numbers"),
        ("org/name", "load_scorer"),
    ],
)
def test_a_broken_scorer_is_named(scorer, message):
    with pytest.raises(UserError, match=message):
        audit_opinions({"mine": scorer}, load_survey("anes96"))
