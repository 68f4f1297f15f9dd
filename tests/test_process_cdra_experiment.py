"""The `critique` experiment."""

import json
import re

import numpy as np
import pytest
from process_fakes import PATH, REQUESTS, TREE, Teacher, finished, never_cut, written  # noqa: F401 (a fixture)
from test_faithful_runs import elsewhere, start  # noqa: F401 (a fixture)
from verdicts.process import ALIGNS, RANKS

from pluralign import Chain, Grpo, load_chains, load_choices, load_requests
from pluralign.cli.main import main
from pluralign.data.requests import Request
from pluralign.lab.parameters import shipped
from pluralign.lab.run import Run
from pluralign.lm import LM, model_pool
from pluralign.lm.judges import run_judge
from pluralign.process import policy_findings
from pluralign.process.cdra_evaluation import BASELINES, NEEDS, names_right_option, trusted_questions
from pluralign.process.cdra_experiment import (
    Cdra,
    CritiqueStudy,
    HeldOut,
    hold_out,
    measure_critique,
    shuffled_step_scores,
)
from pluralign.train import Session
from pluralign.train.saving import read_about

pytestmark = pytest.mark.usefixtures("no_kernel")


def test_deeppref_by_name_gives_chains_and_requests(no_data, tmp_path):
    (no_data / "deeppref").mkdir(parents=True)
    written(
        no_data / "deeppref",
        *(row | {key: f"Town {k}?"} for k in range(5) for row, key in ((TREE, "initial_question"), (PATH, "question"))),
    )
    assert len(load_chains("deeppref")) == 10 and load_chains("deeppref").left_out == {"the same path again": 5}
    session = Session(Run.create(tmp_path, "critique", {}))
    held = hold_out(session, ["deeppref"], 0.2)
    assert len(held.train) == 4 and "Town" not in str(held.showable)
    study = CritiqueStudy(session, Cdra("tiny", sources=["deeppref"]), held)  # as in the paper profile
    assert {chain.prompt for chain in study.chains()} == {request.question for request in held.train}
    assert list(session.run.record["data"]) == ["deeppref", "deeppref (chains)"]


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
    held = hold_out(Session(Run.create(tmp_path, "critique", {})), ["prefeval", "prefeval:choice"], 0.2)
    tested = [request for requests in held.tests.values() for request in requests]
    assert len(held.tests["prefeval:choice"]) == 109 and len({request.topic for request in tested}) == 4
    assert not {key for r in held.train for key in (r.topic, r.cluster)} & {
        key for r in tested for key in (r.topic, r.cluster)
    }


def test_a_stopped_tree_goes_on_without_asking_twice(tmp_path, monkeypatch):
    def chains(name, teacher):
        monkeypatch.setattr(model_pool, "load_speaker", lambda *_: teacher)
        run = Run(tmp_path / name) if (tmp_path / name).exists() else Run.create(tmp_path, "critique", {}, name)
        return CritiqueStudy(Session(run), Cdra("tiny", sources=["tree"], teacher="tiny"), HeldOut(REQUESTS)).chains()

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
    monkeypatch.setattr(model_pool, "load_speaker", lambda *_: Teacher())
    requests, run = [*REQUESTS, Request("long", "Why?" + " zq" * 600, "None.")], Run.create(tmp_path, "critique", {})
    settings = Cdra("tiny", sources=["tree"], teacher="tiny", grpo=Grpo(max_new_tokens=400))
    study = CritiqueStudy(Session(run), settings, HeldOut(requests))
    assert study.train == requests and "Left out 1 of 4 requests for trees" in run.notes[0]
    assert {chain.prompt for chain in study.chains()} == {request.question for request in REQUESTS}


@pytest.mark.usefixtures("never_cut")
def test_the_critique_experiment_critiques_before_every_score_and_its_judge_fails(monkeypatch):
    leads, weigh = [], LM.option_probabilities

    def watched(model, prompts, options, openings):
        leads.extend(opening for opening in openings if opening.endswith("Score:"))
        return weigh(model, prompts, options, openings)

    monkeypatch.setattr(LM, "option_probabilities", watched)
    assert start("critique", max_test=4, replies=2, grpo_batches=1, max_new_tokens=6) == 0
    run, items = finished({"critics", "personas", "picks", "replies"}, measure_critique)
    assert leads and all(re.fullmatch(r"Critique: .+\nScore:", lead, re.DOTALL) for lead in leads)
    assert "So there is no verdict" in run.record["summary"] and "following" not in set(run.metrics.metric)
    for claim in (RANKS, ALIGNS):
        assert all(len(claim._rows(run.metrics, check["labels"])) for check in claim.requires)
    assert "longest option" in (run.folder / "tables/critics.tex").read_text(encoding="utf-8")
    assert items.query("part == 'reply'").groupby("data").method.nunique().to_dict() == {"dilemmas": 7, "shoppers": 7}
    assert main(["data", "show", str(run.models / "trees.jsonl")]) == 0

    keys, samples = ["part", "data", "method", "condition", "id"], run.samples
    labelled = [set(rows[keys].itertuples(index=False)) for rows in (items, samples)]
    assert {row.method for row in labelled[0] - labelled[1]} == set(BASELINES)
    assert {row.condition for row in labelled[1] - labelled[0]} == {"a person"}
    assert all(row.condition in row.perspective for row in samples.query("part == 'persona'").itertuples())
    assert samples.query("part == 'critic' and method == 'cdra'").reply.str.contains("Critique:").any()
    right = {r.id: r.options[r.answer] for r in load_requests("shoppers")}
    picks = items.merge(samples.query("part == 'choice' and data == 'shoppers'"), on=keys, validate="m:1")
    assert ((picks.answer == picks.id.map(right)) == picks.accuracy).all()


def test_no_profile_leaves_out_the_critique():
    assert "critic_mode = direct" not in (shipped() / "settings.ini").read_text(encoding="utf-8")


def test_replies_that_are_all_cut_are_counted_and_neither_scored_nor_learnt_from():
    assert (
        start(
            "critique",
            methods="scalar_outcome,scalar_steps",
            sources="options",
            more_data="[]",
            judge="",
            max_new_tokens=4,
        )
        == 0
    )
    run = Run("runs/x")
    replies = run.metrics.query("part == 'reply' and versus == ''")
    assert set(zip(replies.metric, replies.value, strict=True)) == {("cut_short", 1), ("rewritten", 0)}
    for method in ("scalar_outcome", "scalar_steps"):
        assert not any(entry.get("grad_norm") for entry in read_about(run.models / method)["log"])
    assert "wrote a whole critique before its score for 0% of the options" in run.record["summary"]


@pytest.mark.usefixtures("never_cut")
def test_a_judge_gives_only_the_measures_whose_questions_it_passed(tmp_path):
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
    assert start("critique", **changes, advantage="pooled", grpo_batches=1, max_new_tokens=6) == 0
    metrics = Run("runs/x").metrics
    assert set(trusted_questions(metrics)) == {"helps", "violates"}
    assert set(metrics.metric) & set(NEEDS) == {"following", "unhelpful"}
    findings = " ".join(policy_findings(metrics))
    assert "CDRA's preference following is 100%" in findings and "strict deep alignment, misleading risk." in findings


def test_a_judge_that_is_a_function_is_asked_again_once_reloaded(tmp_path):
    (tmp_path / "mine.py").write_text(
        "import os\ndef judge(cases, options):\n    return [int(os.path.exists('weights'))]\n"
    )
    session = Session(Run.create(tmp_path, "critique", {}))
    before = run_judge(session, "mine.py:judge")(["Well?"], [["Yes", "No"]])
    (tmp_path / "weights").touch()
    assert (before, run_judge(session, "mine.py:judge")(["Well?"], [["Yes", "No"]])) == ([0], [1])


def test_shuffled_scores_are_the_same_scores_on_other_steps():
    chains = [Chain("Why?", ("a",) * n, scores=tuple(n / 10 + k / 100 for k in range(n))) for n in range(1, 7)]
    dealt = shuffled_step_scores(chains)
    assert list(map(len, dealt)) == [1, 2, 3, 4, 5, 6] and all(
        tuple(x) != c.scores for x, c in zip(dealt[1:], chains[1:], strict=True)
    )
    assert sorted(x for steps in dealt for x in steps) == sorted(x for chain in chains for x in chain.scores)


@pytest.mark.parametrize(
    "answer, right",
    [("Take the  Red car.", True), ("red", False), ("A red car or blue", False), ("A tired car", False), ("", False)],
)
def test_a_reply_names_the_right_option_if_it_quotes_that_and_no_other(answer, right):
    assert names_right_option(Request("1", "Which?", "", options=("red", "Red car", "blue"), answer=1), answer) == right
