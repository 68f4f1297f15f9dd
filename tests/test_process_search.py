"""Grading, labels from rollouts, voting and beam search."""

import re
from dataclasses import replace

import numpy as np
import pytest
from process_fakes import Scripted

from pluralign import Chain, Sampling, load_chains
from pluralign.lm import Completion
from pluralign.lm.served import Transcript
from pluralign.process import Solver, beam_search, chain_score, label_by_rollouts, vote
from pluralign.process.search import final_answer, grade_choices, is_right, solution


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
    return [[0.9 if not m or int(m[1]) + int(m[2]) == int(m[3]) else 0.1 for m in matches] for matches in sums]


def test_a_planted_scorer_chooses_and_searches_better_than_the_majority():
    solver, problems = Solver(Wobbly(), Sampling()), load_chains("sums")[:150]
    groups = solver.solve(problems, 4)
    weights = [[chain_score(scores) for scores in checker(group)] for group in groups]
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
