from dataclasses import replace
from unittest.mock import patch

import numpy as np
import pytest
from scripted import study_of

from pluralign import Grpo, Supervised, Tuning, UserError, load_choices, split_choices, train_grpo, train_sft
from pluralign.lab.parameters import find_experiment, resolve
from pluralign.lab.run import Run
from pluralign.lm.loading import locate
from pluralign.steer import Recipe, Study, findings, measure, methods
from pluralign.steer.measures import select
from pluralign.steer.training import checked
from pluralign.train import Session
from pluralign.train.saving import read_about
from pluralign.train.sft import even_order

pytestmark = pytest.mark.filterwarnings("ignore::pluralign.train.grpo.ConstantRewardWarning")


ALL_WEIGHTS = Tuning(lora=False, micro_batch=256)


@pytest.fixture(scope="module")
def at_chance(tmp_path_factory):
    """A model that knows the format of an answer, and nothing about which is right."""
    every_answer = [replace(c, answer=k) for c in split_choices(load_choices("planted")).train for k in range(3)]
    folder = tmp_path_factory.mktemp("models") / "format"
    return str(train_sft("tiny", every_answer, folder, Supervised(3e-3, 18, 3), ALL_WEIGHTS, answer_style="text"))


def planted_metrics(tmp_path, model, choices):
    grpo = Grpo(1e-3, 80, 12, 8, max_new_tokens=4)
    recipe = Recipe(model, ["grpo"], "text", 4, ALL_WEIGHTS, grpo=grpo, curve_items=0)
    return measure(study_of(tmp_path, choices, recipe).compare())


def test_grpo_finds_a_planted_perspective_and_falls_to_chance_without_it(tmp_path, at_chance):
    metrics = planted_metrics(tmp_path, at_chance, load_choices("planted"))
    accuracy = select(metrics, "accuracy", method="grpo").set_index("condition").value
    assert accuracy["start"] == pytest.approx(1 / 3, abs=0.1) and accuracy["steered"] >= 0.9
    assert accuracy["hidden"] == pytest.approx(1 / 3, abs=0.1) and accuracy["swapped"] <= 0.1
    assert findings(metrics)[0].startswith("grpo is steered")
    assert "a clear rise" in "".join(findings(metrics))


def test_nothing_is_found_when_the_answer_ignores_the_perspective(tmp_path, at_chance):
    choices = [replace(choice, answer=int(choice.id.split("-")[0]) % 3) for choice in load_choices("planted")]
    assert findings(planted_metrics(tmp_path, at_chance, choices))[0].startswith("No method is shown to be steered")


def test_the_training_curve_ends_on_the_accuracy_that_the_method_is_tested_at(tmp_path, at_chance):
    recipe = Recipe(at_chance, ["grpo"], "text", 4, ALL_WEIGHTS, grpo=Grpo(1e-3, 5, 12, 8, max_new_tokens=4))
    split = split_choices(load_choices("planted")).for_tuning()
    study = Study(Session(Run.create(tmp_path, "steer", {})), split, recipe)
    tested = select(measure(study.compare()), "accuracy", method="grpo", condition="steered")
    assert study.curves().validation_value.dropna().iloc[-1] == pytest.approx(tested.value.item())
    assert study.plan("grpo").start == at_chance  # it answers, so it is not taught the format


def test_a_cut_rollout_earns_nothing(tmp_path, at_chance):
    earned = []
    for limit in (3, 4):  # the fourth token ends the reply
        grpo = Grpo(batches=1, max_new_tokens=limit)
        folder = train_grpo(at_chance, load_choices("planted"), tmp_path / str(limit), grpo, ALL_WEIGHTS)
        earned += [entry["reward"] for entry in read_about(folder)["log"] if "reward" in entry]
    assert earned[0] == 0 < earned[1]


def from_a_random_model(tmp_path, choices, **changes):
    grpo = Grpo(1e-3, 80, 12, 8, max_new_tokens=4)
    recipe = Recipe("tiny", ["grpo"], "text", 4, ALL_WEIGHTS, Supervised(1e-2), grpo, curve_items=0)
    return study_of(tmp_path, choices, replace(recipe, **changes))


def start_of_grpo(tmp_path, choices, **changes):
    """The model that GRPO would be trained from."""
    with patch.object(methods, "reinforced", lambda _, start: start):
        return from_a_random_model(tmp_path, choices, **changes).plan("grpo")


def test_by_default_grpo_learns_from_a_model_that_never_answers(tmp_path):
    metrics = measure(from_a_random_model(tmp_path, load_choices("planted")).compare())
    accuracy = select(metrics, "accuracy", method="grpo").set_index("condition").value
    assert accuracy["start"] == pytest.approx(1 / 3, abs=0.1)
    assert accuracy["steered"] > 0.6


def test_the_format_is_taught_without_labels_or_rationales(tmp_path):
    choices = load_choices("planted")
    others = [replace(choice, answer=0, rationale="Other.") for choice in choices]
    starts = [start_of_grpo(tmp_path / str(k), data) for k, data in enumerate([choices, others])]
    assert locate(starts[0]).revision == locate(starts[1]).revision != locate("tiny").revision


@pytest.mark.parametrize("named, start", [("", "tiny"), ("tiny-gpt2", "tiny-gpt2")])
def test_a_named_start_is_left_as_it_is(tmp_path, named, start):
    assert start_of_grpo(tmp_path, load_choices("planted"), grpo_start=named) == start


@pytest.mark.parametrize("experiment", ["steer", "transfer", "distributional"])
def test_only_the_paper_profile_starts_from_the_model_as_it_is(experiment):
    starts = [resolve(find_experiment(experiment), profile, {})["grpo_start"] for profile in ("cpu", "gpu", "paper")]
    assert starts == ["format", "format", ""]


@pytest.mark.parametrize(
    "reward, message",
    [
        (lambda completions: [], "needs \\*\\*kwargs"),
        (lambda completions, label, **_: [], "label"),
        (lambda **_: [1.0], "list of 2 numbers"),
        (lambda **_: 1.0, "list of 2 numbers"),
        (lambda **_: [1.0, np.nan], "returned nan"),
        (lambda **_: ["1", "0"], "returned '1'"),
    ],
)
def test_a_reward_that_cannot_work_is_named(reward, message):
    with pytest.raises(UserError, match=message):
        checked(reward)(completions=["a", "b"])


def test_every_epoch_shows_each_example_once_with_the_answers_spread_evenly():
    answers = ["a"] * 60 + ["b"] * 30 + ["c"] * 10
    order = even_order(answers, 2.5, seed=0)
    assert len(order) == 250 and sorted(order[:100]) == sorted(order[100:200]) == list(range(100))
    assert order[:100] != order[100:200] and order != even_order(answers, 2.5, seed=1)
    assert all(sorted(answers[k] for k in order[at : at + 10]) == list("aaaaaabbbc") for at in range(0, 250, 10))
