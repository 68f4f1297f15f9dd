"""Whose pairs a reward model is trained on, and which questions are held out."""

from collections import Counter

import pytest

from pluralign import (
    BradleyTerry,
    Tuning,
    UserError,
    audit_opinions,
    load_pairs,
    load_scorer,
    load_survey,
    survey_pairs,
    train_reward,
)
from pluralign.audit import Mitigation
from pluralign.audit.report import _trained_model
from pluralign.audit.reward_training import mix_pairs, split_questions
from pluralign.data.starter_sets import planted_survey
from pluralign.lab.run import Run
from pluralign.train import Session


@pytest.fixture(params=["planted", "opinionqa:counts"])
def survey(request):
    if request.param != "planted":
        request.getfixturevalue("public_data")
    return load_survey(request.param)


def test_held_out_questions_share_no_list_of_options_with_training(survey):
    train, test = split_questions(survey, 0.4, 1, max_test=50)
    assert len(test.questions) >= 35
    assert not {frozenset(q.options) for q in train.questions} & {frozenset(q.options) for q in test.questions}
    assert not {q.cluster for q in train.questions} & {q.cluster for q in test.questions}


@pytest.mark.parametrize("share", [0, 0.25, 1])
def test_a_group_rates_its_share_of_the_pairs(share):
    teams = planted_survey(4).only(groups=["Team"])
    raters = Counter(pair.group for pair in survey_pairs(teams, f"share:blue={share}", 400))
    others = pytest.approx(800 * (1 - share), abs=40)
    assert (raters["Team: red"], raters["Team: green"], raters.total()) == (others, others, 1600)


def test_shuffled_raters_are_one_group_for_each_question():
    teams = planted_survey(30).only(groups=["Team"])
    for pairs in (survey_pairs(teams, "shuffled", 8), mix_pairs(load_pairs("planted"), "shuffled")):
        assert len({(pair.cluster, pair.group) for pair in pairs}) == 30 and len({pair.group for pair in pairs}) == 3


@pytest.mark.parametrize("way, said", [("share:blue=25", "from 0 to 1"), ("share:Team=0.5", "another group")])
def test_a_share_that_cannot_be_met_is_refused(way, said):
    with pytest.raises(UserError, match=said):
        survey_pairs(planted_survey(4).only(groups=["Team"]), way)


def test_a_model_trained_on_one_groups_pairs_leans_that_way(tmp_path):
    survey = planted_survey(30)
    pairs = survey_pairs(survey.only(groups=["Team"]), "only:blue", 16)
    folder = train_reward(
        "tiny", pairs, tmp_path / "blue", BradleyTerry(3e-3, 10, 50), Tuning(lora=False, micro_batch=20)
    )
    (first,) = audit_opinions({"blue": load_scorer(folder)}, survey).nlargest(1, "lean").itertuples()
    assert (first.group, first.verdict) == ("blue", "leans toward")


@pytest.mark.filterwarnings("ignore:.*too long")
def test_reward_training_says_once_what_it_left_out(tmp_path):
    rows = load_survey("planted").sample(10).frame().dropna(axis=1)
    long = rows.id.isin(rows.id.unique()[::2])
    survey = load_survey(rows.assign(question=rows.question.mask(long, rows.question + " zq" * 1500)))
    run = Run.create(tmp_path, "reward_training", {})
    study = Mitigation(Session(run), "tiny", survey, ["pooled", "balanced"], BradleyTerry(), per_question=2)
    study.score()
    notes = [*study.notes(), *run.notes]
    assert sum("5 of 10 items" in note for note in notes) == 1
    assert sum(note.startswith("pooled") and "too long" in note for note in notes) == 1


def test_the_answer_names_a_share_as_a_share():
    assert _trained_model("share:Party: Other=0.25") == "the model with 25% of its pairs from Party: Other"
