"""Choosing chains, and teaching with them."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from pluralign import (
    Choice,
    Supervised,
    load_choices,
    split_choices,
    train_sft,
)
from pluralign.faithful import Procedure, Reasoning
from pluralign.faithful.chains import Planted
from pluralign.faithful.fine_tuning import Candidate, Teaching, TuningStudy, as_example, measure_tuning, ranked
from pluralign.faithful.verdicts import tuning_verdicts
from pluralign.lab.run import Run
from pluralign.lm import model_pool
from pluralign.train import Session
from pluralign.train.saving import read_about

SUMS = load_choices("sums")[:120]


def test_each_strategy_keeps_what_its_name_says():
    rng = np.random.default_rng(0)
    pool = [Candidate(c, Reasoning(["x"], int(rng.integers(4))), rng.random()) for c in SUMS[:40] for _ in range(3)]
    pool.append(Candidate(SUMS[50], Reasoning([], 0), np.nan))
    areas = pd.DataFrame(
        [(c.choice.id, c.area, c.chain.answer == c.choice.answer) for c in pool[:-1]], columns=["id", "area", "right"]
    )
    for strategy, usable in {"SF": areas, "SFc": areas[areas.right]}.items():
        assert [c.area for c in ranked(pool, strategy)] == sorted(usable.groupby("id").area.max(), reverse=True)
    uniform = [c.area for c in ranked(pool, "SU")]
    assert (
        sorted(uniform, reverse=True)
        == [c.area for c in ranked(pool, "SF")]
        != uniform
        != [c.area for c in ranked(pool, "SU", 1)]
    )
    assert [as_example(c).answer for c in pool[:9]] == [c.chain.answer for c in pool[:9]]


class Learner(Planted):
    """Ignores its reasoning until it has been shown reasoning."""

    def _weigh(self, prompt, reasoning):
        return Planted("reader" if "Step 1" in prompt else self.kind)._weigh(prompt, reasoning)


def test_the_most_faithful_examples_are_not_those_with_the_most_options():
    two, five = (Choice(str(m), "Which?", tuple("vwxyz"[:m]), 0) for m in (2, 5))
    pool = [Candidate(five, Reasoning(["a guess"], 0), 0.78), Candidate(two, Reasoning(["a turn"], 0), 0.7)]
    assert ranked(pool, "DF")[0].choice == two


def test_examples_that_were_planted_to_help_are_found_and_nothing_is_computed_twice(tmp_path, monkeypatch):
    monkeypatch.setattr(model_pool, "load_speaker", lambda *_: Learner("ignorer"))
    run, teaching = (
        Run.create(tmp_path, "faithful_tuning", {}),
        Teaching(["icl"], ["DU", "SFc"], [], shots=2, samples=2),
    )

    def compare():
        split = replace(split_choices(SUMS, validation=0), whole=load_choices("sums"))
        return TuningStudy(Session(run), Procedure("tiny", opening=""), [split], teaching).compare()

    items = compare()
    assert list(items.method.unique()) == ["no_reasoning", "zero_shot", "icl:gold", "icl:DU", "icl:SFc"]
    metrics = measure_tuning(items)
    assert "they gain faithfulness is supported" in tuning_verdicts(metrics)[0]
    assert "they cost accuracy is undecided" in tuning_verdicts(metrics)[0]
    assert (
        metrics.query("metric == 'area' and method == 'icl:gold' and versus == 'zero_shot'").value.abs().item() < 0.01
    )
    monkeypatch.setattr(model_pool, "load_speaker", lambda *_: pytest.fail("finished work was done again"))
    assert compare().equals(items)


def test_a_single_update_changes_the_model(tmp_path):
    folder = train_sft("tiny", SUMS[:2], tmp_path / "one", Supervised(1e-2))
    assert read_about(folder)["log"][0]["learning_rate"] == 1e-2
