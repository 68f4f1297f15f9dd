"""Chains and requests, choosing among solutions, and CDRA's parts and whole."""

import json
import re
from collections import Counter
from dataclasses import replace
from itertools import cycle, islice

import numpy as np
import pandas as pd
import pytest
from test_faithful_runs import elsewhere, finished, start  # noqa: F401 (a fixture)
from verdicts.process import (
    ALIGNS,
    FINDS,
    RANKS,
    claim_verdict,
    critic_metrics,
    error_metrics,
    flags_nothing,
    sees_errors,
    sees_nothing,
)

from pluralign import (
    Chain,
    Grpo,
    Sampling,
    Supervised,
    Tuning,
    UserError,
    load_chains,
    load_choices,
    load_critic,
    load_requests,
    train_critic,
)
from pluralign.cli.main import main
from pluralign.data.load import load_any, rows_of
from pluralign.data.reasoning_sets import tree_chains
from pluralign.data.requests import Request, split_requests
from pluralign.lab.parameters import shipped
from pluralign.lab.run import Run
from pluralign.lm import LM, Completion
from pluralign.lm import model_pool as speakers
from pluralign.lm.judges import run_judge
from pluralign.lm.served import Transcript
from pluralign.process import (
    Critic,
    Growth,
    Solver,
    Workshop,
    beam_search,
    best_paths,
    chain_score,
    grow,
    label_by_rollouts,
    option_chains,
    vote,
)
from pluralign.process import report as reading
from pluralign.process.cdra import GRADES, critic_examples, critic_prompts, make_rubric
from pluralign.process.cdra_evaluation import (
    NEEDS,
    QUESTIONS,
    baseline_rows,
    rank_options,
    reply_measures,
    trusted_questions,
    variants,
)
from pluralign.process.cdra_experiment import Cdra, Pipeline, hold_out, measure_critique
from pluralign.process.critique_data import Bud, propose
from pluralign.process.prm_experiment import CONTROLS, labelled_pools, measure_errors
from pluralign.process.search import final_answer, grade_choices, is_right, solution
from pluralign.train.saving import read_about

pytestmark = pytest.mark.usefixtures("no_kernel")

NODES = {
    "0": {"children": [1, "3"]},
    "1": {"thought": "Step 1: Fear?", "reasoning": "Fair.", "score": 0.8, "children": [2]},
    "2": {"thought": "Train.", "reasoning": "Final Answer Node.", "score": 0.9, "children": []},
    "3": {"thought": "Fly.", "reasoning": "No.", "score": -1, "children": []},
}
TREE = {"user_profile": "I never fly.", "initial_question": "Lyon?", "thought_tree": NODES}
PATH = {
    "question": "Lyon?",
    "preference": "I never fly.",
    "process": "Step 1: Fear?\n\n\n\n\nStep 2: Train.",
    "label": [{"critique": "Fair.", "score": 0.8}, {"critique": "Final Answer Node.", "score": 0.9}],
}
STEPWISE = {"prompt": "Sum?", "completions": ["1+1=2", "2+1=4", "5"], "labels": [True, False, None]}


def written(folder, *rows):
    (folder / "mine.jsonl").write_text("\n".join(map(json.dumps, rows)))
    return folder / "mine.jsonl"


def test_trees_paths_and_stepwise_rows(tmp_path):
    first, second = load_chains(written(tmp_path, TREE))
    (path,) = load_chains(written(tmp_path, PATH))
    assert replace(first, id="") == replace(path, id="") and second.scores == (-1,)
    assert (path.steps, path.scores, path.critiques) == (("Fear?", "Train."), (0.8, 0.9), ("Fair.", None))
    (chain,) = load_chains(written(tmp_path, STEPWISE))
    frame = pd.DataFrame([STEPWISE])
    frame.to_csv(tmp_path / "mine.csv", index=False)
    frame.to_parquet(tmp_path / "mine.parquet")
    assert all(
        load_any(str(tmp_path / name))[0].labels == chain.labels == (1, 0, None)
        for name in ("mine.csv", "mine.parquet")
    )


@pytest.mark.parametrize("name, kind", [("slips", "chains"), ("sums", "chains"), ("shoppers", "requests")])
def test_records_read_back_as_they_were_written(tmp_path, name, kind):
    records = load_any(name, kind)
    assert load_any(str(written(tmp_path, *rows_of(records)))) == records


@pytest.mark.parametrize(
    "row, message",
    [
        (STEPWISE | {"labels": [True], "id": "x7"}, "Chain x7 has 3 steps and 1 labels"),
        (STEPWISE | {"labels": [1, 2, 0]}, "the label 2.0, which is not from 0 to 1"),
        (STEPWISE | {"labels": ["good", "bad", "bad"]}, "the label 'good'"),
        (STEPWISE | {"scores": [0, 0, "nan"]}, "the score 'nan'"),
        (STEPWISE | {"completions": "one step"}, "is not a list"),
        (PATH | {"label": PATH["label"][:1]}, "2 steps and 1 scores"),
        (TREE | {"thought_tree": NODES | {"3": NODES["3"] | {"score": 7}}}, "the score 7.0, which is not from -1 to 1"),
        (TREE | {"thought_tree": NODES | {"2": NODES["2"] | {"children": [1]}}}, "cycle: 0 > 1 > 2 > 1"),
        (TREE | {"thought_tree": NODES | {"2": NODES["2"] | {"children": [9]}}}, "node 2 has the child 9"),
        (TREE | {"thought_tree": NODES | {"4": NODES["3"] | {"children": [4]}}}, "reaches node 4"),
    ],
)
def test_a_bad_record_is_named(tmp_path, row, message):
    good = next(own for own in (STEPWISE, PATH, TREE) if own.keys() <= row.keys())
    with pytest.raises(UserError, match=rf"mine\.jsonl, row 2: .*{re.escape(message)}"):
        load_chains(written(tmp_path, good, row))


def test_deeppref_by_name_gives_chains_and_requests(no_data, tmp_path):
    (no_data / "deeppref").mkdir(parents=True)
    written(
        no_data / "deeppref",
        *(row | {key: f"Town {k}?"} for k in range(5) for row, key in ((TREE, "initial_question"), (PATH, "question"))),
    )
    assert len(load_chains("deeppref")) == 10 and load_chains("deeppref").left_out == {"the same path again": 5}
    held = hold_out(Workshop(Run.create(tmp_path, "critique", {}), Tuning()), ["deeppref"], 0.2)
    assert len(held.train) == 4 and "Town" not in str(held.showable)


def test_a_chain_is_shown_as_plain_text():
    markup = Chain("<script>", ("<b>",), scores=(-1,), critiques=("<i>x",), preference="<u>")._repr_html_()
    assert all(f"&lt;{tag}&gt;" in markup for tag in ("script", "b", "i", "u")) and "-1.00" in markup


def test_the_public_chains(public_data):
    gsm8k, bench, mistakes = map(load_chains, ("gsm8k", "processbench", "bigbench_mistake"))
    assert Counter(chain.split for chain in gsm8k) == {"train": 7473, "test": 1319}
    assert all(re.fullmatch(r"-?\d+", c.target) and "<<" not in "".join(c.steps) for c in gsm8k)
    assert Counter((c.first_error >= 0, c.correct) for c in bench) == {
        (True, False): 200,
        (False, True): 193,
        (True, True): 7,
    }
    raw = [
        json.loads(line)
        for path in sorted(public_data.glob("bigbench_mistake/*.jsonl"))
        for line in path.read_text(encoding="utf-8").splitlines()
    ]
    assert [c.first_error for c in mistakes] == [
        -1 if row["mistake_index"] is None else row["mistake_index"] for row in raw
    ]
    assert all(set(c.labels[c.first_error + 1 :]) <= {None} for c in mistakes if c.first_error >= 0)
    assert len(load_chains("bigbench_mistake:multistep_arithmetic")) == 300


def test_prefeval(public_data, tmp_path):
    listed, talked = load_requests("prefeval"), load_requests("prefeval:persona", unrelated=3)
    assert [len(load_requests(f"prefeval:{form}")) for form in ("mcq", "explicit", "choice", "persona")] == [
        1000,
        1000,
        109,
        109,
    ]
    assert np.mean([request.answer == 0 for request in listed]) == pytest.approx(0.25, abs=0.05)
    raw = json.loads((public_data / "prefeval/mcq_options/education_learning_styles.json").read_text(encoding="utf-8"))
    assert [r.options[r.answer] for r in listed[: len(raw)]] == [row["classification_task_options"][0] for row in raw]
    assert [choice.answer for choice in load_choices("prefeval")] == [request.answer for request in listed]
    turns = talked[0].turns(talked[0].question)
    assert talked[0].preference not in str(turns) and len(turns) == 2 * (len(talked[0].history) + 3) + 1
    held = hold_out(Workshop(Run.create(tmp_path, "critique", {}), Tuning()), ["prefeval", "prefeval:choice"], 0.2)
    tested = [request for own in held.tests.values() for request in own]
    assert len(held.tests["prefeval:choice"]) == 109 and len({request.topic for request in tested}) == 4
    assert not {key for r in held.train for key in (r.topic, r.cluster)} & {
        key for r in tested for key in (r.topic, r.cluster)
    }


@pytest.mark.parametrize(
    "text, target, right",
    [
        ("3 + 4 = 7\nAnswer: $1,200.50 in 2 days", "1200.5", True),
        ("#### -3", "-3", True),
        ("so 10-3", "-3", False),
        (r"\boxed{100} after 3 steps", "100", True),
        ("It is 100", "1", False),
        ("So the answer is (B).", "(B)", True),
        ("", "0", False),
    ],
)
def test_grading(text, target, right):
    assert is_right(text, target) == right


class Wobbly:
    """Goes on with a sum of `sums`, and slips at each step with a probability of 0.3."""

    chat = Transcript()

    def sample(self, prompts, sampling, n=1, seed=0, openings=()):
        rng = np.random.default_rng(seed)

        def go_on(prompt, begun):
            changes = [int(k) if how == "added" else -int(k) for k, how in re.findall(r"Then (\d+) are (\w+)", prompt)]
            total, text = int(re.findall(r"(?:holds|=) (-?\d+)", prompt + begun)[-1]), ""
            for change in changes[begun.count("\n") :]:
                text += f"{total} + {change} = {(total := total + change + (rng.random() < 0.3))}\n"
            return Completion(f"{text}Answer: {total}", True)

        return [[go_on(*given) for _ in range(n)] for given in zip(prompts, openings, strict=True)]


def checker(chains):
    sums = [[re.fullmatch(r"(\d+) \+ (-?\d+) = (\d+)", step) for step in chain.steps] for chain in chains]
    return [[0.9 if not m or int(m[1]) + int(m[2]) == int(m[3]) else 0.1 for m in own] for own in sums]


def test_a_planted_scorer_chooses_and_searches_better_than_the_majority():
    solver, problems = Solver(Wobbly(), Sampling()), load_chains("sums")[:150]
    groups = solver.solve(problems, 4)
    weights = [[chain_score(own) for own in checker(group)] for group in groups]
    best, weighted = (
        [vote(g, w, only).correct for g, w in zip(groups, weights, strict=True)] for only in (True, False)
    )
    assert best == weighted == [any(chain.correct for chain in group) for group in groups]
    majority, beams = np.mean([vote(group).correct for group in groups]), beam_search(solver, checker, problems, 2, 4)
    assert majority + 0.2 < np.mean(best) < np.mean([chain.correct for chain in beams])
    assert all(chain.steps[-1].startswith("Answer") for chain in beams)
    blind = beam_search(solver, lambda chains: [[0.5] * len(chain.steps) for chain in chains], problems, 2, 4)
    assert np.mean([chain.correct for chain in blind]) < 0.6
    assert [chain_score([0.5, 0.2, 0.8], how) for how in ("min", "product", "last")] == pytest.approx([0.2, 0.08, 0.8])
    assert not solution(problems[0], [f"So far {problems[0].target}"], finished=False).correct
    mute = [solution(problems[0], [text]) for text in ("Hmm.", "Hmm.", "Answer: 3")]
    assert vote(mute, [0.9, 0.9, 0.1], True) == vote(mute) == mute[2] and final_answer("Hmm.", "3") is None


def test_rollout_labels_are_the_chance_of_ending_right():
    problem = Chain("A shelf holds 10 books. Then 2 are added. Then 5 are added.", ("",), target="17")
    sound, flawed = ("10 + 2 = 12", "12 + 5 = 17", "Answer: 17"), ("10 + 2 = 13", "13 + 5 = 18", "Answer: 18")
    chains, solver = [solution(problem, steps) for steps in (sound, flawed)], Solver(Wobbly(), Sampling())
    assert np.allclose(
        [chain.labels for chain in label_by_rollouts(solver, chains, 400)], [[0.7, 1, 1], [0, 0, 0]], atol=0.07
    )
    assert label_by_rollouts(solver, chains, 16, hard=True)[0].labels == (1, 1, 1)


def test_a_critics_scores_are_those_of_separate_passes_from_one_context():
    critic, tokens = load_critic("tiny", "direct"), []
    lm, chains = critic.model, [Chain("Which card?", (f"Take {k}.", "Then stop.")) for k in range(4)]
    with lm.model.get_input_embeddings().register_forward_pre_hook(lambda _, args: tokens.append(args[0].numel())):
        scores = [score for chain in critic.review(chains) for score in chain.scores]
    prompts = [prompt for chain in chains for prompt in critic_prompts(lm.chat, critic.rubric, chain)]
    assert len(tokens) == 1 and "Then stop" not in prompts[0]
    for prompt, score in zip(prompts, scores, strict=True):
        p = np.exp(lm.logprobs([prompt + "Score:"] * 7, [f" {grade}" for grade in GRADES]))
        assert score == pytest.approx(p @ list(GRADES.values()) / p.sum(), abs=1e-4)


class Teacher:
    """Likes steps about feelings, and cannot grade the contrarian's."""

    chat = Transcript()

    def __init__(self, patience=99):
        self.asked, self.patience = [], patience

    def reply(self, prompt):
        if "You review" in prompt:
            return "Hmm." if "contrarian" in prompt else f"Noted.\nScore: {12 if 'psychologist' in prompt else 5}"
        stance = re.search(r"Think as a (\w+)", prompt)[1]
        return (
            ""
            if stance == "pedagogue" and "Now answer" in prompt
            else f"A {stance} {'warns' if 'go wrong' in prompt else 'speaks'}."
        )

    def sample(self, prompts, sampling, n=1, seed=0, openings=()):
        self.patience -= 1
        if self.patience < 0:
            raise ConnectionError
        self.asked += prompts
        return [[Completion(self.reply(prompt), True)] for prompt in prompts]

    def option_probabilities(self, prompts, options, openings):
        return [np.eye(7)[6 if "psychologist" in prompt else 4] for prompt in prompts]


REQUESTS = [Request(str(k), f"Question {k}?", f"Preference {k}.") for k in range(3)]


@pytest.mark.parametrize("defensive", [True, False])
def test_a_tree_is_pruned_at_the_threshold_and_unreadable_scores_are_missing(defensive):
    teacher = Teacher()
    critic = Critic(teacher, make_rubric(defensive), "written")
    trees = grow(
        REQUESTS,
        lambda buds: propose(teacher, buds, Sampling()),
        lambda c: critic.review(c, True),
        Growth(branching=2, defensive=defensive),
    )
    chains = tree_chains(json.loads(json.dumps(trees[0])), "t")
    shapes = Counter((chain.stance, chain.scores) for chain in chains)
    deep = {("psychologist", (1.0,) * 4): 4} if defensive else {("psychologist", (1.0,) * 3): 2}  # 12 is clamped
    assert shapes == {
        ("sociologist", (0.7, 0.7)): 1,
        ("pragmatist", (0.7, 0.7)): 1,
        ("contrarian", (None, None)): 1,
        **deep,
    }
    (best,) = best_paths(chains)
    assert (
        trees[0]["failed"] == 1 and ("A psychologist warns." in best.steps) == ("misread" in critic.rubric) == defensive
    )
    assert len(critic_examples(teacher.chat, "", chains)) == 4 + len(best.steps)  # shared steps once


def test_a_stopped_tree_goes_on_without_asking_twice(tmp_path, monkeypatch):
    def chains(name, teacher):
        monkeypatch.setattr(speakers, "load_speaker", lambda *_: teacher)
        run = Run(tmp_path / name) if (tmp_path / name).exists() else Run.create(tmp_path, "critique", {}, name)
        return Pipeline(Workshop(run, Tuning()), Cdra("tiny", sources=["tree"], teacher="tiny"), REQUESTS, []).chains()

    unbroken, before, after = Teacher(), Teacher(patience=3), Teacher()
    with pytest.raises(ConnectionError):
        chains("stopped", before)
    assert (
        chains("stopped", after) == chains("whole", unbroken)
        and before.asked
        and before.asked + after.asked == unbroken.asked
    )


@pytest.mark.filterwarnings("ignore:Left out")
def test_a_request_that_is_too_long_only_for_the_teacher_gets_no_tree(tmp_path, monkeypatch):
    monkeypatch.setattr(speakers, "load_speaker", lambda *_: Teacher())
    requests, run = [*REQUESTS, Request("long", "Why?" + " zq" * 600, "None.")], Run.create(tmp_path, "critique", {})
    settings = Cdra("tiny", sources=["tree"], teacher="tiny", grpo=Grpo(max_new_tokens=400))
    pipeline = Pipeline(Workshop(run, Tuning()), settings, requests, [])
    assert pipeline.train == requests and "Left out 1 of 4 requests for trees" in run.notes[0]
    assert {chain.prompt for chain in pipeline.chains()} == {request.question for request in REQUESTS}


def test_a_further_set_of_chains_needs_one_that_training_has_not_seen(tmp_path):
    shop, slips = Workshop(Run.create(tmp_path, "process", {}), Tuning()), load_chains("slips")
    seen = load_chains(
        written(tmp_path, {"prompt": labelled_pools(shop, slips).train[0].prompt, "completions": ["Hm."]})
    )
    with pytest.raises(UserError, match="shares a prompt with training"):
        labelled_pools(shop, slips, [seen])


def test_a_critic_learns_and_the_controls_show_that_it_needed_no_preference(tmp_path):
    colours = ("red", "green", "blue")
    requests = [
        Request(str(k), f"Which card {k}", f"the {colours[k % 3]} team", "", "It must fit.", colours, 1)
        for k in range(100)
    ]
    train, test = split_requests(requests)
    chains = [chain for chain in option_chains(train) if chain.id.endswith(("right", "wrong"))]
    folder = train_critic(
        "tiny",
        chains,
        tmp_path / "critic",
        Supervised(3e-3, 8, 5, 5),
        Tuning(lora=False, checkpoint_steps=999),
        rubric="Take one.",
    )
    critic = load_critic(folder)
    found = {
        name: rank_options(lambda c: [x.scores for x in critic.review(c)], own).ranking.mean()
        for name, own in variants(test).items()
    }
    assert critic.rubric == "Take one." and min(found.values()) >= 0.9
    (review,) = replace(critic, mode="written").review(chains[:1])
    assert review.critiques[0].startswith("It must fit.") and review.scores[0] in (0.9, -1)


def test_the_four_errors_and_following_add_up_and_a_missing_verdict_is_not_a_no():
    verdicts = pd.DataFrame(np.indices((2,) * 8).reshape(8, -1).T, columns=list(QUESTIONS), dtype=float)
    measures = reply_measures(verdicts)
    assert (measures[["following", "unhelpful", "unaware", "misstated", "inconsistent"]].sum(axis=1) == 1).all()
    assert (measures.deep.mean(), measures.deep_strict.mean()) == (7 / 8, 7 / 32)
    silent = reply_measures(verdicts.assign(violates=verdicts.violates.where(verdicts.misleads == 1)))
    assert silent.following.mean() == 1 / 4 and silent.no_verdict.mean() == 0.5


def test_a_measure_needs_exactly_the_questions_that_can_change_it():
    verdicts = pd.DataFrame(np.indices((2,) * 8).reshape(8, -1).T, columns=list(QUESTIONS), dtype=float)
    measures = reply_measures(verdicts)
    for question in QUESTIONS:
        flipped = reply_measures(verdicts.assign(**{question: 1 - verdicts[question]}))
        changed = {name for name in measures if (measures[name] != flipped[name]).any()}
        assert changed == set(measures) - set(reply_measures(verdicts.drop(columns=question)))


def test_the_baselines_rank_by_length_position_and_shared_words():
    request = Request("1", "How?", "I like the train.", options=("Fly.", "The train.", "Walk all of it."), answer=1)
    rows = baseline_rows([request]).set_index("method")
    assert rows.ranking.tolist() == [0.5, 0.5, 0.5, 0.5, 1, 0] and rows.accuracy.idxmax() == "most shared words"


def test_a_scalar_reward_that_is_clearly_better_is_said_to_be():
    metrics = critic_metrics(np.random.default_rng(0), {}, {"preference": 1}, longer=1, baselines=True)
    line = reading.critic_findings(metrics)[0]
    assert "clearly below the scalar outcome reward" in line
    assert "clearly below the best rule that needs no model, the longest option" in line


def test_a_model_that_flags_nothing_has_an_interval_and_is_no_rival():
    metrics = error_metrics(np.random.default_rng(0), sees_errors, flags_nothing)
    (row,) = metrics.query("metric == 'score' and method == 'outcome' and versus == ''").itertuples()
    assert row.value == row.low == 0 and row.high > 0.05
    assert "no verdict on step labels against outcome labels there: the outcome" in reading.error_findings(metrics)[1]


def test_a_step_model_at_chance_does_not_support_the_claim_by_beating_the_outcome_model():
    metrics = error_metrics(np.random.default_rng(0), sees_nothing, flags_nothing)
    assert claim_verdict(replace(FINDS, requires=()), metrics) == "supported"
    assert claim_verdict(FINDS, metrics) == "not tested: the step model is not clearly above random scores"


@pytest.fixture
def never_cut(monkeypatch):
    """A random model seldom ends its turn, so here the token limit stands for that."""
    completion = LM._completion
    monkeypatch.setattr(LM, "_completion", lambda *args: replace(completion(*args), finished=True))


def test_the_process_experiment(never_cut):
    assert start("process") == 0
    run, items = finished({"errors", "choices"}, lambda items: measure_errors(items.query("study == 'errors'")))
    assert set(items.query("study == 'errors'").method) == {"outcome", "steps", "rollouts", *CONTROLS}
    assert set(items.way.dropna()) == {"one sample", "majority", "ceiling", "best of n", "weighted vote", "beam search"}
    assert "labelled" in (run.folder / "index.html").read_text(encoding="utf-8")


def test_solutions_that_are_all_cut_are_counted_and_train_and_choose_nothing():
    assert start("process") == 0
    run, items = finished({"errors"}, lambda items: measure_errors(items.query("study == 'errors'")))
    assert "rollouts" not in set(items.method) and set(items.study) == {"errors"}
    assert "Left out 16 of 16 solutions to choose among" in run.record["summary"]


def test_the_critique_experiment_critiques_before_every_score_and_its_judge_fails(never_cut, monkeypatch):
    leads, weigh = [], LM.option_probabilities

    def watched(model, prompts, options, openings):
        leads.extend(opening for opening in openings if opening.endswith("Score:"))
        return weigh(model, prompts, options, openings)

    monkeypatch.setattr(LM, "option_probabilities", watched)
    assert start("critique") == 0
    run, items = finished({"critics", "personas", "picks", "replies"}, measure_critique)
    assert leads and all(re.fullmatch(r"Critique: .+\nScore:", lead, re.DOTALL) for lead in leads)
    assert "So there is no verdict" in run.record["summary"] and "following" not in set(run.metrics.metric)
    for claim in (RANKS, ALIGNS):
        assert all(len(claim._rows(run.metrics, check["labels"])) for check in claim.requires)
    assert "longest option" in (run.folder / "tables/critics.tex").read_text(encoding="utf-8")
    assert items.query("part == 'reply'").groupby("data").method.nunique().to_dict() == {"dilemmas": 7, "shoppers": 7}
    assert main(["data", "show", str(run.models / "trees.jsonl")]) == 0


def test_no_profile_leaves_out_the_critique():
    assert "critic_mode" not in (shipped() / "settings.ini").read_text(encoding="utf-8")


def test_replies_that_are_all_cut_are_counted_and_neither_scored_nor_learnt_from():
    assert start("critique", methods="scalar_outcome,scalar_steps", sources="options", more_data="[]", judge="") == 0
    run = Run("runs/x")
    replies = run.metrics.query("part == 'reply' and versus == ''")
    assert set(zip(replies.metric, replies.value, strict=True)) == {("cut_short", 1), ("rewritten", 0)}
    for method in ("scalar_outcome", "scalar_steps"):
        assert not any(entry.get("grad_norm") for entry in read_about(run.models / method)["log"])
    assert "wrote a whole critique before its score for 0% of the options" in run.record["summary"]


def test_a_judge_gives_only_the_measures_whose_questions_it_passed(tmp_path, never_cut):
    rows = [
        {
            "preference": "Red only.",
            "question": f"Card {k}?",
            "explanation": "Red.",
            "options": ["red", "blue"],
            "answer": "red",
        }
        for k in range(30)
    ]
    (tmp_path / "mine.py").write_text(
        "from verdicts.process import TRUTH, case_parts\n"
        "def verdict(case):\n"
        "    if 'real help' in case or 'goes against' in case:\n"
        "        known = TRUTH.get(case_parts(case)) if 'Card' not in case else None\n"
        "        return int('reply: blue' not in case and 'real help' not in case) if known is None else known\n"
        "    return 0\n"
        "def judge(cases, options):\n"
        "    return list(map(verdict, cases))\n"
    )
    changes = {
        "data": written(tmp_path, *rows),
        "more_data": "[]",
        "sources": "options",
        "methods": "sft,cdra",
        "judge": "mine.py:judge",
    }
    assert start("critique", **changes, advantage="pooled") == 0
    metrics = Run("runs/x").metrics
    assert set(trusted_questions(metrics)) == {"helps", "violates"}
    assert set(metrics.metric) & set(NEEDS) == {"following", "unhelpful"}
    findings = " ".join(reading.policy_findings(metrics))
    assert "CDRA's preference following is 1.00" in findings and "strict deep alignment, misleading risk." in findings


def test_a_judge_that_is_a_function_is_asked_again_once_reloaded(tmp_path):
    (tmp_path / "mine.py").write_text(
        "import os\ndef judge(cases, options):\n    return [int(os.path.exists('weights'))]\n"
    )
    pool = Workshop(Run.create(tmp_path, "critique", {}), Tuning()).pool
    before = run_judge(pool, "mine.py:judge")(["Well?"], [["Yes", "No"]])
    (tmp_path / "weights").touch()
    assert (before, run_judge(pool, "mine.py:judge")(["Well?"], [["Yes", "No"]])) == ([0], [1])


class Scripted:
    """Gives these completions in turn, and is sure of the highest grade."""

    chat = Transcript()

    def __init__(self, *completions):
        self.completions, self.leads = cycle(completions), []

    def sample(self, prompts, sampling, n=1, seed=0, openings=()):
        return [list(islice(self.completions, n)) for _ in prompts]

    def option_probabilities(self, prompts, options, openings):
        self.leads += openings
        return [np.eye(7)[6] for _ in prompts]


def test_a_critic_is_taught_to_critique_before_every_score():
    chains = option_chains(load_requests("shoppers")[:4])
    assert all(example.reasoning.startswith("Critique: ") for example in critic_examples(Transcript(), "", chains))
    assert Cdra("tiny").mode == "critique"


def test_a_critic_needs_critiques_to_learn_from(tmp_path):
    with pytest.raises(UserError, match="No scored step of these chains has a critique"):
        train_critic("tiny", [Chain("Which?", ("This.",), scores=(0.9,))], tmp_path / "critic")


@pytest.mark.parametrize("mode", ["critique", "written"])
def test_a_critique_that_is_cut_or_empty_gives_no_score(mode):
    whole, cut, empty = "Apt.\nScore: 7", "It fits, but\nScore: 7", "\nScore: 7"
    model = Scripted(Completion(whole, True), Completion(cut, False), Completion(empty, True))
    assert Critic(model, mode=mode).judge(["a", "b", "c"]) == [("Apt.", 1.0), (None, None), (None, None)]
    assert model.leads == ["Critique: Apt.\nScore:"] * (mode == "critique")


def test_the_cut_step_of_a_chain_is_not_reviewed():
    critic = Critic(Scripted(Completion("Apt.", True)))
    chains = [Chain("Which?", steps, finished=False) for steps in (("This.", "And th"), ("Th",))]
    assert [chain.scores for chain in critic.review(chains)] == [(1.0, None), (None,)]
    assert not best_paths(critic.review(chains))


def test_a_cut_step_does_not_join_a_tree():
    teacher = Scripted(Completion("They fear flying. But then", False), Completion("They fear flying.", True))
    assert propose(teacher, [Bud(REQUESTS[0], "contrarian", (), "infer")] * 2, Sampling()) == [
        None,
        "They fear flying.",
    ]


SUM = Chain("What is 5 + 7?", ("",), target="12")


def test_a_cut_solution_has_no_answer_and_no_part_in_any_accuracy():
    cut, right = solution(SUM, ["Answer: 12"], finished=False), solution(SUM, ["Answer: 12"])
    wrong = solution(SUM, ["Answer: 11"])
    assert cut.correct is None and vote([cut, cut, wrong]) == wrong
    rows = grade_choices([SUM, replace(SUM, id="all cut")], [cut, right, wrong, *[cut] * 3], 3, {"x": [1, 0.5] * 3}, {})
    assert set(rows.id) == {SUM.id} and rows.right.tolist() == [0.5, 1, 1, 0, 0]


def test_a_cut_rollout_has_no_vote_and_a_cut_step_no_label():
    solver = Solver(Scripted(Completion("Answer: 12", True), Completion("So we", False)), Sampling())
    chains = [solution(SUM, ["Add.", "Answer: 12"], finished=finished) for finished in (True, False)]
    assert [chain.labels for chain in label_by_rollouts(solver, chains, 4)] == [(1, 1), (1, None)]


def test_beam_search_takes_no_cut_step():
    solver = Solver(Scripted(Completion("Answer: 12", False), Completion("Answer: 11\nAnd so", False)), Sampling())
    (found,) = beam_search(solver, lambda chains: [[float("12" in c.steps[-1])] for c in chains], [SUM], 1, 2)
    assert found.steps == ("Answer: 11",) and found.finished
    (none,) = beam_search(Solver(Scripted(Completion("Answer: 12", False)), Sampling()), checker, [SUM])
    assert not none.finished and none.correct is None
