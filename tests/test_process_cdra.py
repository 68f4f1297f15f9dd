"""The critic."""

from dataclasses import replace

import numpy as np
import pytest
from process_fakes import Scripted

from pluralign import Chain, Supervised, Tuning, UserError, load_critic, load_requests, train_critic
from pluralign.data.requests import Request
from pluralign.data.splits import split_requests
from pluralign.lm import Completion
from pluralign.lm.served import Transcript
from pluralign.process import Critic, best_paths, cdra, option_chains
from pluralign.process.cdra import GRADES, critic_examples, critic_prompts, reply_chain, reply_steps
from pluralign.process.cdra_evaluation import judge_replies, rank_options, variants
from pluralign.process.cdra_experiment import Cdra

LYON = Request("1", "Lyon?", "I never fly.")
THOUGHTS = [
    "<think>1. Secret.\n2. Secret.</think>\nStep 1: Ask.\nStep 2: Go.",
    "<think>Step 1: Secret.\nStep 2: Secret.",
]


@pytest.mark.parametrize("ended", [True, False])
def test_no_thought_reaches_a_judge_and_an_open_one_is_no_reply(ended):
    cases, chains = [], [reply_chain(LYON, Completion(*reply)) for reply in zip(THOUGHTS, (True, ended), strict=True)]
    verdicts = judge_replies(lambda asked, _: cases.extend(asked) or [0] * len(asked), chains, ["helps"])
    assert verdicts.helps.notna().tolist() == [True, False] and "Ask. Go." in cases[0] and "Secret" not in str(cases)


def test_no_thought_reaches_a_reward_and_an_open_one_earns_none(monkeypatch):
    def scorer(chains):
        assert [chain.steps for chain in chains] == [("Ask.", "Go.")]
        return [[0.5, 0.9]]

    monkeypatch.setattr(cdra, "reinforce", lambda model, rows, rewards, *_: rewards[0])
    steps, outcome = (cdra.align("tiny", [LYON], "", scorer=scorer, form=form) for form in ("position", "outcome"))
    assert steps.function([0, 0], list(map(reply_steps, THOUGHTS))) == [[0.5, 0.9], [None]]
    assert outcome([0, 0], THOUGHTS, completion_ids=[[1], [1]]) == [0.9, None]


def test_a_grade_within_a_critics_thought_is_no_score():
    replies = [Completion(text, True) for text in ("<think>Fine. Score: 7", "<think>Score: 7</think>Poor. Score: 1")]
    judged = [Critic(Scripted(reply), mode="written").judge(["Well?"]) for reply in replies]
    assert judged == [[(None, None)], [("Poor.", -1)]]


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
        name: rank_options(lambda c: [x.scores for x in critic.review(c)], some).ranking.mean()
        for name, some in variants(test).items()
    }
    assert critic.rubric == "Take one." and min(found.values()) >= 0.9
    (review,) = replace(critic, mode="written").review(chains[:1])
    assert review.critiques[0].startswith("It must fit.") and review.scores[0] in (0.9, -1)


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
