import numpy as np
import pandas as pd
import pytest

from pluralign import Choice, load_choices
from pluralign.lab.findings import sources
from pluralign.steer import measure
from pluralign.steer import measures as controls


def test_a_swap_always_changes_the_perspective():
    choices = [*load_choices("dilemmas"), Choice("alone", "Asked once?", ("x", "y"), 0, "Keeping fit")]
    swapped = controls.swapped(choices, choices)
    assert all(a.perspective != b.perspective and a.answer == b.answer for a, b in zip(choices, swapped, strict=True))


def test_baselines_only_pick_options_that_exist():
    train = [Choice(str(k), "q", ("a", "b", "c"), answer) for k, answer in enumerate([2, 2, 2, 1])]
    test = [Choice("t", "q", ("a", "b"), 0)]
    assert controls.majority(train, test) == controls.bag_of_words(train, [], test) == [1]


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
