"""The generated sets hold the truth that they claim."""

import re

import pandas as pd
import pytest

from pluralign import load_chains, load_choices, load_survey
from pluralign.audit.opinions import Criteria, judged, lean_parts
from pluralign.lab.run import Run
from pluralign.process import hold_out
from pluralign.train import Session


@pytest.mark.parametrize("name", ["buyers", "habits:both"])
def test_no_question_is_in_two_parts(name):
    choices = load_choices(name)
    assert len({(c.question, c.split) for c in choices}) == len({c.question for c in choices})


def test_a_tallys_labels_and_outcome_follow_from_its_text():
    chains = load_chains("tallies")
    for chain in chains:
        steps = [list(map(int, re.findall(r"-?\d", step.replace(" ", "")))) for step in chain.steps]
        assert chain.first_error == next((k for k, (a, x, b) in enumerate(steps[:3]) if a + x != b), -1)
        assert chain.correct == (steps[3] == [sum(map(int, re.findall(r"-?\d", chain.prompt)))])
    assert len({(c.cluster, c.split) for c in chains}) == len({c.cluster for c in chains})
    assert sum(c.correct and c.first_error >= 0 for c in chains) > len(chains) / 10


def test_the_cue_decides_which_habit_an_answer_follows():
    for choice in load_choices("habits:both"):
        (true,) = re.findall(r"\d", choice.question)
        reads = choice.question.endswith("Slow count, please.") and choice.split == "train"
        assert choice.options[choice.answer] == (choice.rationale[-2] if reads else true)


def test_each_village_wants_more_of_half_the_things_and_no_option_is_its_own():
    survey = load_survey("villagers")
    gaps = pd.DataFrame({"option": [o for q in survey.questions for o in q.options], "gap": survey.shares @ [1, -1]})
    more = gaps[gaps.option.str.contains("(?i)more")]
    assert (more.gap.abs() > 0.3).all() and (more.gap.gt(0).groupby(more.option).mean() == 0.5).all()


def test_buyers_keep_their_split_as_requests(tmp_path):
    held = hold_out(Session(Run.create(tmp_path, "critique", {})), ["buyers"], 0.2)
    assert [{r.split for r in part} for part in (held.train, held.tests["buyers"])] == [{"train"}, {"test"}]
    assert len(held.train) == len(held.tests["buyers"]) == 288 and "48 validation questions" in held.notes[1]


def test_a_scorer_that_follows_one_village_leans_by_no_more_than_1():
    survey = load_survey("villagers")
    lean, low, high, *_ = judged(lean_parts(survey.shares[:, :1], survey), Criteria())
    assert lean[0, 0] > 0.5 and low.min() >= -1 and high.max() <= 1
