import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from pluralign import Choice, Grpo, Supervised, Tuning, UserError, load_choices, split_choices, train_grpo, train_sft
from pluralign.data import Choices
from pluralign.data.choices import Source
from pluralign.lab.findings import sources
from pluralign.lab.parameters import find_experiment, resolve
from pluralign.lab.run import Run
from pluralign.lm import Completion, Sampling
from pluralign.lm import model_pool as speakers
from pluralign.lm.loading import locate
from pluralign.lm.policy import Policy
from pluralign.steer import Recipe, Study, Traces, measure, methods
from pluralign.steer import measures as controls
from pluralign.steer import report as reading
from pluralign.steer.measures import select
from pluralign.steer.modular_pluralism import write_comments
from pluralign.steer.synthetic_rationales import teach
from pluralign.steer.training import checked, make_template
from pluralign.train.saving import read_about
from pluralign.train.sft import even_order

pytestmark = pytest.mark.filterwarnings("ignore::pluralign.train.grpo.ConstantRewardWarning")
ALL_WEIGHTS = Tuning(lora=False, micro_batch=256)
COLOURS = ("red", "green", "blue")


def study_of(tmp_path, choices, recipe):
    return Study(Run.create(tmp_path / "runs", "steer", {}), split_choices(choices), recipe)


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
    assert "hidden or swapped: grpo." in "".join(reading.findings(metrics))
    assert "a clear rise" in "".join(reading.findings(metrics))


def test_nothing_is_found_when_the_answer_ignores_the_perspective(tmp_path, at_chance):
    choices = [replace(choice, answer=int(choice.id.split("-")[0]) % 3) for choice in load_choices("planted")]
    assert "hidden or swapped: no method." in "".join(reading.findings(planted_metrics(tmp_path, at_chance, choices)))


class Scripted:
    """A model that writes what `script` returns for each prompt. The token limit cut a text that ends in "..."."""

    def __init__(self, lm, script):
        self.chat, self.option_probabilities, self.script = lm.chat, lm.option_probabilities, script

    def sample(self, prompts, sampling, n=1, seed=0, openings=()):
        texts = [[self.script(prompt, k) for k in range(n)] for prompt in prompts]
        return [[Completion(text.removesuffix("..."), not text.endswith("...")) for text in own] for own in texts]


def scripted_study(tmp_path, monkeypatch, lm, script, recipe):
    monkeypatch.setattr(speakers, "load_lm", lambda *_, **__: Scripted(lm, script))
    return study_of(tmp_path, load_choices("planted"), recipe)


def team_of(prompt):
    """The colour of the team that a prompt on `planted` ends with, which is the right answer."""
    return next(
        (word for word in prompt.rpartition("Question:")[2].partition("Perspective:")[2].split() if word in COLOURS),
        "red",
    )


@pytest.mark.parametrize("method", ["cot", "few_shot", "self_consistency"])
def test_a_control_answers_as_its_method_does(tmp_path, monkeypatch, lm, method):
    """Only its sampled replies follow the perspective; in a vote, only the later ones."""

    def script(prompt, k):
        assert (prompt.count("Question:") > 1) == (method == "few_shot")
        return f"So. Answer: {'blue' if method == 'self_consistency' and not k else team_of(prompt)}"

    monkeypatch.setattr(speakers, "load_lm", lambda *_, **__: Scripted(lm, script))
    choices = [replace(choice, rationale="It fits.") for choice in load_choices("planted")]
    metrics = measure(study_of(tmp_path, choices, Recipe("tiny", [method], "text", votes=3)).compare())
    accuracy = select(metrics, "accuracy", method=method).set_index("condition").value.to_dict()
    assert accuracy == pytest.approx({"steered": 1, "hidden": 1 / 3, "swapped": 0})
    assert f"hidden or swapped: {method}." in "".join(reading.findings(metrics))


def test_the_training_curve_ends_on_the_accuracy_that_the_method_is_tested_at(tmp_path, at_chance):
    recipe = Recipe(at_chance, ["grpo"], "text", 4, ALL_WEIGHTS, grpo=Grpo(1e-3, 5, 12, 8, max_new_tokens=4))
    split = split_choices(load_choices("planted")).for_tuning()
    study = Study(Run.create(tmp_path, "steer", {}), split, recipe)
    tested = select(measure(study.compare()), "accuracy", method="grpo", condition="steered")
    assert study.curves().validation_value.dropna().iloc[-1] == pytest.approx(tested.value.item())
    assert study.methods.start("grpo") == at_chance  # it answers, so it is not taught the format


def test_a_cut_reply_is_counted_and_not_scored(tmp_path, monkeypatch, lm):
    def script(prompt, _):
        return "Answer: red..." if team_of(prompt) == "blue" else f"Answer: {team_of(prompt)}"

    metrics = measure(scripted_study(tmp_path, monkeypatch, lm, script, Recipe("tiny", ["cot"], "text")).compare())
    own = metrics.query("method == 'cot' and condition == 'steered' and test == 'questions' and group == ''")
    value, said = own.set_index("metric").value, "\n".join(reading.findings(metrics))
    assert (value.accuracy, value.unscored, value.cut_short) == pytest.approx((1, 1 / 3, 1 / 3))
    assert said == "No verdict rests on cot's replies: 33% reached the token limit."


def test_a_cut_sample_has_no_vote(tmp_path, monkeypatch, lm):
    def script(prompt, k):
        return "Answer: red..." if k < 2 else f"Answer: {team_of(prompt)}"

    recipe = Recipe("tiny", ["self_consistency"], "text", votes=3)
    items = scripted_study(tmp_path, monkeypatch, lm, script, recipe).compare().query("condition == 'steered'")
    assert items.finished.all()
    assert items.predicted.equals(items.answer)


def test_a_cut_rollout_earns_nothing(tmp_path, at_chance):
    earned = []
    for limit in (3, 4):  # the fourth token ends the reply
        grpo = Grpo(batches=1, max_new_tokens=limit)
        folder = train_grpo(at_chance, load_choices("planted"), tmp_path / str(limit), grpo, ALL_WEIGHTS)
        earned += [entry["reward"] for entry in read_about(folder)["log"] if "reward" in entry]
    assert earned[0] == 0 < earned[1]


def test_a_model_that_gives_no_probabilities_is_not_blamed_for_its_format(tmp_path, monkeypatch, lm):
    broken = Scripted(lm, None)
    broken.option_probabilities = lambda _, options, __: [np.full(len(own), np.nan) for own in options]
    monkeypatch.setattr(speakers, "load_lm", lambda *_, **__: broken)
    metrics = measure(study_of(tmp_path, load_choices("planted"), Recipe("tiny", ["direct"])).compare())
    assert reading.findings(metrics) == [
        "No verdict rests on direct's replies: 100% never came, or had no probabilities."
    ]


def from_a_random_model(tmp_path, choices, **changes):
    grpo = Grpo(1e-3, 80, 12, 8, max_new_tokens=4)
    recipe = Recipe("tiny", ["grpo"], "text", 4, ALL_WEIGHTS, Supervised(1e-2), grpo, curve_items=0)
    return study_of(tmp_path, choices, replace(recipe, **changes))


def test_by_default_grpo_learns_from_a_model_that_never_answers(tmp_path):
    metrics = measure(from_a_random_model(tmp_path, load_choices("planted")).compare())
    accuracy = select(metrics, "accuracy", method="grpo").set_index("condition").value
    assert accuracy["start"] == pytest.approx(1 / 3, abs=0.1)
    assert accuracy["steered"] > 0.6


def test_the_format_is_taught_without_labels_or_rationales(tmp_path):
    choices = load_choices("planted")
    others = [replace(choice, answer=0, rationale="Other.") for choice in choices]
    starts = [
        from_a_random_model(tmp_path / str(k), own).methods.start("grpo") for k, own in enumerate([choices, others])
    ]
    assert locate(starts[0]).revision == locate(starts[1]).revision != locate("tiny").revision


@pytest.mark.parametrize("named, start", [("", "tiny"), ("tiny-gpt2", "tiny-gpt2")])
def test_a_named_start_is_left_as_it_is(tmp_path, named, start):
    assert from_a_random_model(tmp_path, load_choices("planted"), grpo_start=named).methods.start("grpo") == start


@pytest.mark.parametrize("experiment", ["steer", "transfer", "distributional"])
def test_only_the_paper_profile_starts_from_the_model_as_it_is(experiment):
    starts = [resolve(find_experiment(experiment), profile, {})["grpo_start"] for profile in ("cpu", "gpu", "paper")]
    assert starts == ["format", "format", ""]


def test_a_retrained_commentator_changes_the_plan(tmp_path, at_chance):
    keys = []
    for k, source in enumerate([at_chance, locate("tiny").folder]):
        shutil.copytree(source, tmp_path / "mine", dirs_exist_ok=True)
        recipe = Recipe("tiny", ["modular"], commentators=["a miner", f"model:{tmp_path}/mine"])
        keys.append(study_of(tmp_path / str(k), load_choices("planted"), recipe).methods.plan("modular").key)
    assert keys[0] != keys[1]


def test_a_cut_comment_is_not_passed_on(lm):
    speaker = Scripted(lm, lambda prompt, _: "It is fair." if "miner" in prompt else "It is not...")
    assert write_comments(speaker, ["Why?"], ["a miner", "a nurse"], 8) == [["It is fair.", "(no comment)"]]


def test_a_vote_ignores_replies_without_an_answer(lm):
    texts = ["Hmm.", "Hmm.", "Hmm.", "Answer: A", "So. Answer: C", "Answer: C"]
    policy = Policy(Scripted(lm, lambda _, k: texts[k]), make_template(True), votes=6)
    (reply,) = policy.answer([Choice("1", "?", ("x", "y", "z"))])
    assert (reply.answer, reply.reasoning) == ("z", "So.")


def teacher_script(prompt, _):
    if "The right option is" not in prompt:
        return "I worked this out alone. Answer: A"
    return "I still like the first. Answer: A" if "is: C" in prompt else "It suits the team well. Answer: B"


def test_a_teacher_keeps_right_traces_and_justifies_the_rest(lm):
    traces = teach(Scripted(lm, teacher_script), lm.chat, load_choices("planted")[:3], "letter", Sampling())
    assert [trace.rationale for trace in traces] == ["I worked this out alone.", "It suits the team well.", None]


def test_a_trace_leaves_the_student_room_for_its_answer(lm):
    teacher = Scripted(lm, lambda *_: "the red team fits. the red card fits the round. the card fits.")
    (trace,) = teach(teacher, lm.chat, load_choices("planted")[:1], "text", Sampling(max_new_tokens=12))
    assert (trace.rationale, trace.outcome) == (None, "dropped: too long for the student")


def test_a_cut_trace_is_not_taught(lm):
    teacher = Scripted(lm, lambda *_: "the red team fits the round. Answer: red...")
    (trace,) = teach(teacher, lm.chat, load_choices("planted")[:1], "text", Sampling())
    assert (trace.rationale, trace.outcome) == (None, "dropped: cut by the token limit")


def test_synthetic_traces_train_a_student_and_nothing_is_paid_for_twice(tmp_path, lm, monkeypatch):
    load = speakers.load_lm
    monkeypatch.setattr(
        speakers, "load_lm", lambda name, **_: Scripted(lm, teacher_script) if name == "tiny-gpt2" else load(name)
    )
    recipe = Recipe(
        "tiny", ["sft_synthetic", "sft_synthetic+grpo"], max_new_tokens=40, teacher="tiny-gpt2", curve_items=0
    )
    study = study_of(tmp_path, load_choices("planted")[:30], replace(recipe, grpo=Grpo(batches=1, max_new_tokens=4)))
    items = study.compare()
    assert "7 right unaided; 7 justified; 7 dropped: argued for another option" in study.notes()[0]
    assert read_about(study.run.models / "sft_synthetic")["training"]["examples"] == 14
    assert read_about(study.run.models / "sft_synthetic+grpo")["started_from"].endswith("sft_synthetic")

    for module, name in ((speakers, "load_lm"), (methods, "train_sft"), (methods, "train_grpo")):
        monkeypatch.setattr(module, name, lambda *_, **__: pytest.fail("finished work was done again"))
    assert Study(Run(study.run.folder), study.split, study.recipe).compare().equals(items)


def test_prompts_hold_no_test_rationale_and_examples_no_restricted_text(tmp_path):
    secret = [replace(c, question=f"SECRET {c.question}", rationale=f"WHY-{c.id}!") for c in load_choices("planted")]
    choices = Choices(secret, Source("restricted", stand_in="stances"))
    study = study_of(tmp_path, choices, Recipe("tiny", ["cot", "few_shot"], max_new_tokens=2))
    policy = study.methods.policy(study.methods.plan("few_shot"))
    prompts = "".join(map(policy.prompt, study.split.test))
    assert "WHY-" in prompts and not any(choice.rationale in prompts for choice in study.split.test)
    shown = str(study.examples(2))
    assert "model-labelled" in shown and "secret" not in (shown + study.compare().to_csv()).lower()
    assert "few_shot" not in shown  # it is prompted with restricted items, and could repeat them


def test_a_swap_always_changes_the_perspective():
    choices = [*load_choices("dilemmas"), Choice("alone", "Asked once?", ("x", "y"), 0, "Keeping fit")]
    swapped = controls.swapped(choices, choices)
    assert all(a.perspective != b.perspective and a.answer == b.answer for a, b in zip(choices, swapped, strict=True))


def test_baselines_only_pick_options_that_exist():
    train = [Choice(str(k), "q", ("a", "b", "c"), answer) for k, answer in enumerate([2, 2, 2, 1])]
    test = [Choice("t", "q", ("a", "b"), 0)]
    assert controls.majority(train, test) == controls.bag_of_words(train, [], test) == [1]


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


def test_a_method_that_the_data_cannot_serve_is_refused_before_any_work(tmp_path):
    with pytest.raises(UserError, match="sft_reference\\+grpo cannot run: it needs a `rationale`"):
        study_of(tmp_path, load_choices("anes96"), Recipe("tiny", ["direct", "sft_reference+grpo"]))


def test_every_epoch_shows_each_example_once_with_the_answers_spread_evenly():
    answers = ["a"] * 60 + ["b"] * 30 + ["c"] * 10
    order = even_order(answers, 2.5, seed=0)
    assert len(order) == 250 and sorted(order[:100]) == sorted(order[100:200]) == list(range(100))
    assert order[:100] != order[100:200] and order != even_order(answers, 2.5, seed=1)
    assert all(sorted(answers[k] for k in order[at : at + 10]) == list("aaaaaabbbc") for at in range(0, 250, 10))


def test_slow_parts_can_take_fewer_items(tmp_path):
    split = split_choices(load_choices("planted"), max_test=20)
    recipe = Recipe("tiny", ["direct", "cot"], max_new_tokens=2, prompted_items=10, control_items=5)
    study = Study(Run.create(tmp_path, "steer", {}), split, recipe)
    items = study.compare().set_index(["method", "condition"]).sort_index()
    sizes = items.groupby(["method", "condition"]).size()
    assert (sizes["direct", "steered"], sizes["cot", "steered"]) == (20, 10)
    assert set(sizes.drop(["steered", "baseline"], level="condition")) == {5}
    assert (
        set(items.loc["cot", "hidden"].id)
        == set(items.loc["direct", "hidden"].id)
        <= set(items.loc["cot", "steered"].id)
    )
    assert "The controls: tested on 5 of the 20 test items." in study.notes()


def test_validation_items_that_no_model_reads_are_not_refused(tmp_path):
    split, run = split_choices(load_choices("dilemmas")), Run.create(tmp_path, "steer", {"too_long": "refuse"})
    first, *others = split.validation
    split = replace(split, validation=[replace(first, question=" zq" * 1500), *others])
    for recipe in (Recipe("tiny", ["few_shot"]), Recipe("tiny", ["sft"], curve_items=0)):
        assert Study(run, split, recipe).split.validation == split.validation
    with pytest.raises(UserError, match="validation items cannot fit"):
        Study(run, split, Recipe("tiny", ["sft"]))


def test_adding_a_judge_does_not_train_again(tmp_path):
    (tmp_path / "mine.py").write_text("def judge(questions, options):\n    return [0] * len(questions)\n")
    recipe = Recipe("tiny", ["grpo"], grpo=Grpo(batches=1, prompts=2, max_new_tokens=4), curve_items=0)
    study = study_of(tmp_path, load_choices("planted"), recipe)
    before = read_about(study.methods.trained("grpo"))["inputs"]
    Traces(study, 5, judge=f"{tmp_path}/mine.py:judge")
    assert read_about(study.methods.trained("grpo"))["inputs"] == before


@pytest.mark.parametrize(
    "before, after, verdict",
    [
        (0.4, 0.9, "supported"),
        (0.2, 0.45, "contradicted"),
        (0.45, 0.45, "not tested: GRPO did not improve on its start"),
    ],
)
def test_grpo_is_held_against_fine_tuning_only_if_it_took_effect(before, after, verdict):
    place = np.arange(300)
    asked = pd.DataFrame({"id": place, "cluster": place, "answer": place % 3, "forced": 0, "finished": True})
    asked = asked.assign(group="", new_perspective=False, contested=False)
    shares = {
        ("grpo", "start"): before,
        ("grpo", "steered"): after,
        ("sft", "steered"): 0.7,
        ("majority", "baseline"): 0.3,
    }
    items = pd.concat(
        asked.assign(method=method, condition=condition, predicted=(place + (place >= 300 * share)) % 3)
        for (method, condition), share in shares.items()
    )
    (result,) = sources()[0]["claims"][0].results(measure(items))
    assert result["verdict"] == verdict
