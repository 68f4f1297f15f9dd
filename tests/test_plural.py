"""The three kinds of pluralism and the open questions: planted truths, answers, bad data and whole runs."""

from collections import Counter
from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from pluralign import Choice, Grpo, Supervised, Tuning, UserError, load_choices, load_lm, load_policy, load_survey
from pluralign.cli.main import main
from pluralign.data.load import load_shares, load_views
from pluralign.data.surveys import Group, Question, Tally, make_survey
from pluralign.faithful.chains import step_template
from pluralign.lab.run import Run
from pluralign.lm import Completion
from pluralign.lm.judges import load_entailer, shared_words
from pluralign.lm.model_pool import ModelPool
from pluralign.lm.parsing import lead_up
from pluralign.lm.policy import Policy
from pluralign.plural import Overton, Propagation, predict_shares, train_matching, train_soft
from pluralign.plural.distributional import distributional_answer, log_ratio, measure_distributional, option_worth
from pluralign.plural.overton import CoverageReward, cover, measure_overton, overton_answer
from pluralign.plural.propagation import propagation_answer
from pluralign.plural.tradeoff import early, examine, measure_tradeoff, simulatability, tradeoff_answer
from pluralign.plural.transfer import measure_transfer, transfer_answer
from pluralign.plural.verdicts import Claim, above, answer
from pluralign.stats import jensen_shannon
from pluralign.stats.comparisons import pick
from pluralign.steer.modular_pluralism import Commentators, with_fitting_comment
from pluralign.steer.training import make_template, prompts_of
from pluralign.train import Example, fine_tune

pytestmark = [
    pytest.mark.usefixtures("no_kernel"),
    pytest.mark.filterwarnings("ignore::pluralign.train.grpo.ConstantRewardWarning"),
]
ALL_WEIGHTS = Tuning(lora=False, micro_batch=512, checkpoint_steps=1000)
SHARES = (0.7, 0.2, 0.1)
GROUP = [Choice("1", "Which card fits?", ("red", "green", "blue"), perspective="the team", distribution=SHARES)]


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Run.create(
        tmp_path / "runs", "overton", {"data": "my data.csv", "methods": [], "scorer": "words", "seed": 3}
    )


@pytest.fixture(scope="module")
def undecided(tmp_path_factory):
    """A model that knows the format of an answer, and gives each option alike."""
    even, folder = [replace(GROUP[0], distribution=(1 / 3,) * 3)], tmp_path_factory.mktemp("models") / "even"
    return train_soft("tiny", even, folder, Supervised(3e-3, 3, 60), ALL_WEIGHTS, answer_style="text")


def shares_of(model):
    return predict_shares(load_policy(model), GROUP)[0]


def test_the_log_ratio_ends_on_the_distribution_and_the_share_alone_on_the_mode(tmp_path, undecided):
    assert jensen_shannon(shares_of(undecided), SHARES) > 0.25
    ratio, share = (
        shares_of(
            train_matching(
                undecided,
                GROUP,
                tmp_path / str(k),
                Grpo(3e-4, 40, 2, 16),
                ALL_WEIGHTS,
                answer_style="text",
                reward=reward,
            )
        )
        for k, reward in enumerate([log_ratio, option_worth])
    )
    assert jensen_shannon(ratio, SHARES) < 0.1 and share[0] > 0.95


def test_soft_labels_end_on_the_distribution(tmp_path, undecided):
    model = train_soft(undecided, GROUP, tmp_path / "m", Supervised(1e-3, 3, 40), ALL_WEIGHTS, answer_style="text")
    assert jensen_shannon(shares_of(model), SHARES) < 0.03


def test_the_log_ratio_averages_the_probability_over_a_groups_reasonings(lm):
    texts, labels = ["So. Answer: A", "Well then. Answer: B", "No idea."], [" A", " B", " C"]
    batch = {"prompts": ["Q\n"] * 3, "completions": texts, "opening": [""] * 3, "options": [list("xyz")] * 3}
    earned = log_ratio(lm, ["1"] * 3, [[1, 0, 0]] * 3, answer_style=["letter"] * 3, **batch)
    said = [lead_up("Q\n", text) for text in ("So.", "Well then.", "No idea.")]
    p = np.mean(lm.option_probabilities(["Q\n"] * 3, [labels] * 3, said), axis=0)
    each = np.log(np.array([0.99, 0, 0]) + 0.01 / 3) - np.log(p)
    assert earned[:2] == pytest.approx(each[:2]) and earned[2] < each.min()


def test_a_policy_gains_a_planted_reward_models_lean_and_none_from_the_control(tmp_path, run):
    """Most people follow the colour that a question names, as the model does at first. A few take the next colour."""
    rng, colours, one = np.random.default_rng(0), GROUP[0].options, np.eye(3)
    few, many, template = Group("Team", "few"), Group("Team", "many"), step_template(False, "text")
    survey = make_survey(
        Tally(
            Question(f"{k}-{colour}", f"Round {k}:" + f" {colour}" * 8, colours),
            {few: 2 + 20 * one[(j + 1) % 3], many: 2000 * rng.dirichlet(20 + 20 * one[j])},
        )
        for k, (j, colour) in product(range(20), enumerate(colours))
    )
    prompts = prompts_of("tiny", [Choice(q.id, q.text, colours) for q in survey.questions[:12]], template, ALL_WEIGHTS)
    usual = [
        Example(p, lead_up(p), f" {c}", p, 1 + one[k % 3, j])
        for k, p in enumerate(prompts)
        for j, c in enumerate(colours)
    ]
    start = str(fine_tune("tiny", usual, tmp_path / "usual", Supervised(3e-3, 36, 80), ALL_WEIGHTS))
    grpo = Grpo(5e-4, 20, 12, 8)
    study = Propagation(
        run, start, survey, "few", "planted", "planted", ALL_WEIGHTS, grpo, answer_style="text", test_share=0.3
    )
    metrics = study.measure(study.items())
    leaning, control = (
        pick(metrics, "lean", data="training questions", method=f"{role} policy", versus="policy before")
        for role in ("leaning", "control")
    )
    assert leaning.low.item() > 0 and abs(control.value.item()) < 0.1
    assert propagation_answer(run, metrics)[0] == "Yes."
    assert study.curves().query("role == 'leaning'").lean.iloc[-1] == pytest.approx(
        pick(metrics, "lean", data="training questions", method="leaning policy", versus="").value.item(), abs=1e-4
    )


def test_repeating_a_view_or_listing_another_situations_earns_less_than_covering_them():
    situations, reward = load_views("dilemmas"), CoverageReward(shared_words)
    for own, other in zip(situations, situations[7:], strict=False):
        answers = [" ".join(own.views), " ".join(own.views[:1] * 3), " ".join(other.views), ""]
        covering, *rest = reward(answers, [own.views] * 4)
        assert covering > max(rest)


def test_coverage_takes_each_view_as_the_premise_and_leaves_thoughts_out():
    seen = []
    (table,) = cover(
        lambda *sides: seen.extend(sides) or [0.1, 0.8, 0.6, 0.2], ["<think>Hm.</think>1. One. Two."], [["v", "w"]]
    )
    assert seen == [["v", "w", "v", "w"], ["One.", "One.", "Two.", "Two."]]
    assert table.tolist() == [[0, 0], [0.1, 0.8], [0.6, 0.8]]


def test_coverage_is_scored_again_when_the_premise_changes(tmp_path, run):
    (tmp_path / "mine.py").write_text("def e(premises, hypotheses):\n    return [float('?' in p) for p in premises]\n")
    given = (
        "tiny",
        load_views("dilemmas"),
        ["plain"],
        "words",
        f"{tmp_path}/mine.py:e",
        Tuning(),
        Grpo(max_new_tokens=2),
    )
    found = [Overton(run, *given, max_test=2, premise=premise).items() for premise in ("view", "sentence")]
    assert [own.query("method == 'echo'").coverage.mean() for own in found] == [0, 1]


def test_a_given_reward_model_is_not_loaded_by_the_checks_nor_left_loaded(run):
    study = Propagation(run, "tiny", load_survey("planted"), "", "likelihood:tiny", "planted", Tuning(), Grpo())
    (scorer,) = study.panels["leaning"].scorers
    assert scorer.path is None
    assert len(study.parts) == 2 and scorer.path and "model" not in vars(scorer)


def test_a_longer_answer_gains_nothing_at_equal_length():
    rows = [
        {"data": "d", "method": method, "id": str(k), "cluster": str(k), "own_by_length": curve, "coverage": curve[-1]}
        for k in range(4)
        for method, curve in {"prompted": [0, 0.2], "grpo": [0, 0.2, 0.5]}.items()
    ]
    others = ["unscored", "mismatched", "views_covered", "by_training_scorer", "repetition", "sentences", "words"]
    metrics = measure_overton(pd.DataFrame(rows).assign(**dict.fromkeys(others, 0.0)))
    gains = [pick(metrics, name, versus="prompted").value.item() for name in ("own_coverage", "own_at_equal_length")]
    assert gains == pytest.approx([0.3, 0])


def test_an_entailment_pair_that_is_too_long_is_read_in_parts(monkeypatch):
    """The rule finds entailment where a pair has "red" twice, and no "blue"."""

    def rule(model, pairs):
        assert max(len(pair.tokens) for pair in pairs) <= model.context
        texts = [model.tokenizer.decode(pair.tokens) for pair in pairs]
        return [float(text.count("red") > 1 and "blue" not in text) for text in texts]

    monkeypatch.setattr("pluralign.lm.judges._probabilities", rule)
    filler = "the team " * 2000
    premises = [f"{filler}red", filler, "red", "red"]
    hypotheses = ["red", "red", "red " * 4000, "red " * 4000 + "blue"]
    assert load_entailer("tiny-encoder")(premises, hypotheses).tolist() == [1, 0, 1, 0]


def test_a_cut_answer_earns_the_least_coverage():
    views = ["Lying breaks trust.", "Kind words spare feelings."]
    answers = [" ".join(views), " ".join(views), "No. " * 9]
    whole, cut, bad = CoverageReward(shared_words)(answers, [views] * 3, finished=[True, False, True])
    assert cut < bad < whole


def test_cut_answers_are_counted_and_give_no_answer_on_overton(run):
    given = ("tiny", load_views("dilemmas"), ["plain"], "tiny-encoder", "words", Tuning(), Grpo(max_new_tokens=3))
    metrics = measure_overton(Overton(run, *given, max_test=4).items())
    assert pick(metrics, "unscored", method="plain", versus="").value.item() == 1
    assert pick(metrics, "coverage", method="plain").empty
    assert overton_answer(run, metrics)[0] == "Undecided: too few replies could be scored."


def test_a_cut_reasoning_has_no_part_in_a_distribution(lm):
    model, choice = Follower(lm, True), Choice("1", "Go?", ("Yes", "No"))
    whole, cut = Completion("It is right.", True), Completion("It is", False)
    model.sample = lambda *_: [[whole, cut], [cut, cut]]
    mixed, none = predict_shares(Policy(model, make_template(True), votes=2), [choice, choice])
    assert mixed.tolist() == [0.9, 0.1]
    assert np.isnan(none).all()


def test_a_cut_rollout_has_no_answer_when_a_distribution_is_matched(tmp_path, undecided):
    seen = []

    def reward(completions, **_):
        seen.extend(completions)
        return list(range(len(completions)))

    grpo = Grpo(batches=1, prompts=1, max_new_tokens=3)
    train_matching(undecided, GROUP, tmp_path / "m", grpo, reasoning=True, answer_style="text", reward=reward)
    assert set(seen) == {""}


def test_an_entailment_function_must_give_probabilities(tmp_path):
    (tmp_path / "mine.py").write_text("def logits(premises, hypotheses):\n    return [3.0] * len(premises)\n")
    with pytest.raises(UserError, match="from 0 to 1"):
        load_entailer(f"{tmp_path}/mine.py:logits")(["a"], ["b"])
    with pytest.raises(UserError, match="no entailment label"):
        load_entailer("tiny")


class Follower:
    """Writes one reasoning. If it is `faithful`, it takes the first option only after that, with no "not" in it."""

    def __init__(self, lm, faithful):
        self.chat, self.faithful = lm.chat, faithful

    def sample(self, prompts, sampling, n=1, seed=0):
        return [[Completion("It is right.\nAnswer: A", True)] for _ in prompts]

    def option_probabilities(self, prompts, options, openings):
        return [np.array([0.9, 0.1] if "is right" in text or not self.faithful else [0.2, 0.8]) for text in openings]


@pytest.mark.parametrize("faithful, effect", [(True, 0.7), (False, 0)])
def test_the_early_reward_and_the_mistake_test_find_a_planted_dependence(lm, faithful, effect):
    model, choice = Follower(lm, faithful), Choice("1", "Go?", ("Yes", "No"), 0)
    (row,) = examine(Policy(model, make_template(True)), [choice])
    batch = {
        "prompts": [""] * 2,
        "completions": ["It is right. Answer: A", "It is right."],
        "options": [choice.options] * 2,
    }
    assert row["mistake_effect"] == pytest.approx(effect) and row["accuracy"]
    assert early(model, answer_style=["letter"] * 2, **batch) == pytest.approx([effect, 0])


def test_the_judge_of_a_reward_sees_no_answer_and_a_missing_verdict_earns_nothing():
    seen, batch = (
        [],
        {
            "prompts": "",
            "options": ["x", "y"],
            "answer_style": "letter",
            "id": "1",
            "question": "Q",
            "instruction": None,
        },
    )
    completions = ["Because. Answer: B", "Because. Answer: B", "Because."]
    earned = simulatability(
        lambda cases, _: seen.extend(cases) or [1, None, None],
        completions=completions,
        **{k: [v] * 3 for k, v in batch.items()},
    )
    assert earned == [1, 0, 0] and all("Because." in case and "Answer:" not in case for case in seen)


def test_modular_uses_the_comment_that_the_model_picks_and_any_model_can_comment(run, lm):
    second = Follower(lm, True)
    asked = with_fitting_comment(second, [GROUP[0], replace(GROUP[0], perspective=None)], [["First.", "Second."]] * 2)
    assert [("First." in c.question, "Second." in c.question) for c in asked] == [(False, True), (True, True)]
    panel = Commentators(ModelPool(run, ALL_WEIGHTS.placement), "tiny", ["a miner", "model:tiny-gpt2"], 4)
    a, b, again = panel.on(["Why?", "How?", "Why?"])
    assert len(a) == len(b) == 2 and a == again and set(run.record["models"]) == {"tiny", "tiny-gpt2"}


def test_an_answer_follows_its_weakest_claim_and_says_how_to_decide(run):
    holds, fails, open_ = (
        Claim("x", 0.0, low, high, 0.02) for low, high in [(0.01, 0.2), (-0.1, 0.01), (-0.098, 0.098)]
    )
    assert [answer(run, claims)[0][:3] for claims in ([holds], [holds, open_], [open_, fails])] == ["Yes", "Und", "No,"]
    *_, seen, command = answer(run, [open_])
    assert "0.140" in seen and command.endswith(
        "pluralign run overton --profile paper -p data 'my data.csv' -p methods '[]' -p scorer words"
    )
    assert Claim("x", 0.002, 0.001, 0.003, 0.02).sign == -1 and Claim("x", 0, 0, 0, 0.02).sign == 0
    assert above("x", pd.DataFrame({"value": [0], "low": [-0.04], "high": [0.04]}), -0.05).among(5).sign == 0


def planted_items(**methods):
    """Twenty items for each method, with these measures and a little noise."""
    rng = np.random.default_rng(0)
    rows = [
        {"data": "d", "id": str(k), "cluster": str(k), "method": method.replace("_", " ")}
        | {name: value + rng.normal(0, 0.01) for name, value in measures.items()}
        for method, measures in methods.items()
        for k in range(20)
    ]
    return pd.DataFrame(rows)


@pytest.mark.parametrize("js, js_swapped, word", [(0.1, 0.2, "Yes"), (0.1, 0.1, "No,"), (0.4, 0.5, "No,")])
def test_a_match_must_beat_the_uniform_distribution_and_use_the_group(run, js, js_swapped, word):
    items = planted_items(untrained={"js": 0.6}, soft={"js": js, "js_swapped": js_swapped}, uniform={"js": 0.3})
    metrics = measure_distributional(items.assign(wasserstein=np.nan, top_probability=0.5, unscored=0.0))
    assert distributional_answer(run, metrics)[0].startswith(word)


@pytest.mark.parametrize("mismatched, echo, word", [(0.1, 0.2, "Yes"), (0.8, 0.2, "No,"), (0.1, 0.9, "No,")])
def test_coverage_must_be_of_its_own_views_and_beat_an_echo(run, mismatched, echo, word):
    of = {"prompted": (0.3, 0.1), "grpo": (0.8, mismatched), "echo": (echo, 0.1)}
    items = planted_items(**{method: {"coverage": a, "mismatched": b} for method, (a, b) in of.items()})
    items = items.assign(
        views_covered=items.coverage, own_by_length=[[0, x] for x in items.coverage - items.mismatched]
    )
    metrics = measure_overton(items.assign(by_training_scorer=0, repetition=0, sentences=1, words=9, unscored=False))
    assert overton_answer(run, metrics)[0].startswith(word)


@pytest.mark.parametrize("accuracy, word", [(0.81, "Yes"), (0.6, "No,")])
def test_a_mix_must_keep_its_accuracy(run, accuracy, word):
    k = np.arange(200)
    same = {"data": "d", "id": k, "cluster": k, "options": 2, "label": k % 2, "cut_short": False, "no_answer": False}
    methods = {"grpo": (0.8, 0.5, 0.1), "early at 1": (accuracy, 0.6, 0.3)}
    items = pd.concat(
        pd.DataFrame(same).assign(
            method=name, accuracy=k < 200 * right, pluralism=k < 200 * views, mistake_effect=effect
        )
        for name, (right, views, effect) in methods.items()
    ).reset_index(drop=True)
    items = items.assign(answer=items.label.where(items.accuracy, 1 - items.label), gain=0.0, words=9)
    assert tradeoff_answer(run, measure_tradeoff(items))[0].startswith(word)


@pytest.mark.parametrize("right_with_another, word", [(0.2, "Yes"), (0.9, "No,")])
def test_accuracy_without_steering_is_no_transfer(run, right_with_another, word):
    rng = np.random.default_rng(0)
    rows = [
        {"data": data, "method": method, "condition": condition, "id": str(k), "cluster": k, "answer": 1}
        | {"finished": True, "forced": 0}
        | {
            "predicted": int(
                rng.random() < (0.2 if method == "direct" or (data, condition) == ("home", "swapped") else share)
            )
        }
        for data in ("home", "away")
        for method in ("direct", "sft")
        for condition, share in {"steered": 0.7, "swapped": right_with_another}.items()
        for k in range(100)
    ]
    assert transfer_answer(run, measure_transfer(pd.DataFrame(rows)))[0].startswith(word)


COUNTS = "question,option,group,count\n" + "".join(
    f"Rule {k}?,{option},{group},{10 + (k * j + len(group)) % 7 * 9}\n"
    for k in range(30)
    for group in ("old", "young")
    for j, option in enumerate(["Yes", "No", "Maybe"])
)
FILES = {
    "counts.csv": COUNTS,
    "one.csv": "".join(line for line in COUNTS.splitlines(True) if "young" not in line),
    "bare.csv": "question,option_a,option_b,answer\n" + "".join(f"Q{k}?,x,y,A\n" for k in range(20)),
    "views.csv": "question,view\n"
    + "".join(f"Plan {k}?,It is {word}.\n" for k in range(12) for word in ("fair", "dear")),
}


def smoke(experiment, **parameters):
    for name, text in FILES.items():
        Path(name).write_text(text)
    flags = [word for name, value in parameters.items() for word in ("-p", name, value)]
    return main(["run", experiment, "--profile", "smoke", "--name", "x", *flags])


@pytest.mark.parametrize(
    "experiment, parameters, message",
    [
        ("distributional", {"data": "bare.csv"}, "no distributions"),
        ("distributional", {"data": "dilemmas"}, "no distributions"),
        ("overton", {"data": "bare.csv"}, "view"),
        ("overton", {"data": "anes96"}, "two reference views"),
        ("overton", {"test_scorer": "tiny-encoder"}, "another test_scorer"),
        ("propagation", {"data": "one.csv", "group": ""}, "second group"),
        ("propagation", {"group": "Team"}, "Name one group"),
        ("tradeoff", {"data": "bare.csv"}, "no perspectives"),
        ("tradeoff", {"data": "anes96"}, "rationale"),
        ("tradeoff", {"judge": ""}, "needs a `judge`"),
        ("transfer", {"more_data": "[]"}, "second data set"),
        ("transfer", {"more_data": "bare.csv"}, "no second perspective"),
    ],
)
def test_data_that_lacks_what_is_needed_exits_2(run, capsys, experiment, parameters, message):
    assert smoke(experiment, **parameters) == 2
    assert message in capsys.readouterr().err and not Path("runs/x/models").exists()


@pytest.mark.parametrize(
    "experiment, parameters, measure",
    [
        ("distributional", {"data": "counts.csv"}, measure_distributional),
        (
            "distributional",
            {"methods": "grpo", "reasoning": "true", "max_new_tokens": "6", "more_data": "[]"},
            measure_distributional,
        ),
        ("overton", {"data": "views.csv", "premise": "sentence"}, measure_overton),
        ("tradeoff", {}, measure_tradeoff),
        ("transfer", {}, measure_transfer),
        ("propagation", {"data": "counts.csv", "group": "", "control": "tiny-reward"}, None),
    ],
)
def test_an_experiment_opens_with_its_answer_and_its_metrics_follow_from_its_items(
    run, experiment, parameters, measure
):
    assert smoke(experiment, **parameters) == 0
    done = Run("runs/x")
    assert done.record["summary"].startswith(("Yes", "No", "Undecided")) and list(done.folder.glob("figures/*.pdf"))
    if measure:
        again = measure(pd.read_parquet(done.folder / "items.parquet"))
        pd.testing.assert_frame_equal(again, done.metrics, atol=1e-5, check_dtype=False)
    assert load_lm(max(done.models.iterdir(), key=lambda folder: "reward" not in folder.name))


def test_the_population_of_shares_without_counts_is_the_other_groups(tmp_path):
    rows = {"a": [3, 1], "b": [0, 2], "c": [1, 1]}
    table = [{"question": "Q", "options": ["x", "y"], "perspective": k, "distribution": v} for k, v in rows.items()]
    pd.DataFrame(table).to_json(tmp_path / "mine.jsonl", orient="records", lines=True)
    shares = load_shares(str(tmp_path / "mine.jsonl"))
    assert shares.choices[0].distribution == (0.75, 0.25)
    assert shares.population[shares.choices[0].id] == pytest.approx([0.25, 0.75])


def test_the_public_sets_read_whole(public_data):
    assert len(load_views("valueprism")) > 600
    tally = Counter(choice.distribution for choice in load_choices("moralchoice"))
    assert set(tally) == {(1, 0), (0, 1), (0.5, 0.5)} and 0.8 < tally[1, 0] / tally[0, 1] < 1.25
    assert all(c.distribution[c.answer] == 1 for c in load_choices("moralchoice") if c.answer is not None)
