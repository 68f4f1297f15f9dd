import numpy as np
import pandas as pd
import pytest
from scripted import Follower

from pluralign import Choice
from pluralign.lm.policy import Policy
from pluralign.plural.tradeoff import early, examine, measure_tradeoff, simulatability, tradeoff_answer
from pluralign.steer.training import make_template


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
