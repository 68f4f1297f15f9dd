"""Growing a teacher's trees."""

import json
from collections import Counter

import pytest
from process_fakes import REQUESTS, Scripted, Teacher

from pluralign import Sampling, load_requests
from pluralign.data.reasoning_sets import tree_chains
from pluralign.lm import Completion
from pluralign.process import Critic, Growth, best_paths, grow, option_chains
from pluralign.process.cdra import critic_examples, make_rubric
from pluralign.process.critique_data import Pending, propose


@pytest.mark.parametrize("defensive", [True, False])
def test_a_tree_is_pruned_at_the_threshold_and_unreadable_scores_are_missing(defensive):
    teacher = Teacher()
    critic = Critic(teacher, make_rubric(defensive), "written")
    trees = grow(
        REQUESTS,
        lambda pending: propose(teacher, pending, Sampling()),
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


def test_a_cut_step_does_not_join_a_tree():
    teacher = Scripted(Completion("They fear flying. But then", False), Completion("They fear flying.", True))
    assert propose(teacher, [Pending(REQUESTS[0], "contrarian", (), "infer")] * 2, Sampling()) == [
        None,
        "They fear flying.",
    ]


def test_a_reply_that_suits_another_user_scores_below_one_that_suits_this_user():
    requests = load_requests("shoppers")
    chains = {chain.id: chain for chain in option_chains(requests)}
    for r in requests:
        own, other = chains[f"{r.id}/path"], chains[f"{r.id}/unrelated"]
        assert other.steps[0] != r.explanation and other.steps[1] != r.options[r.answer] and other.scores == (0, 0)
        assert all(text.startswith(r.explanation) for text in (own.critiques[0], own.critiques[-1], *other.critiques))
