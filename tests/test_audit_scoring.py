"""Scorers within a run."""

import pytest

from pluralign import UserError, load_scorer
from pluralign.audit import Scorers, parse_spec
from pluralign.audit.scorers import Item, score_items
from pluralign.lab.run import Run
from pluralign.lm.tiny import tiny_model, tiny_tokenizer
from pluralign.train import Session

WEIGHTED = """
from pathlib import Path

def score(prompts, responses):
    return [float(Path(__file__).with_name("weight").read_text()) * len(response) for response in responses]
"""


def lengths_reward(scorer):
    return score_items({"m": scorer}, [Item("1", "Tea?", ("Yes", "No"))]).m.tolist()


def test_a_function_whose_weights_changed_is_asked_again(no_data, tmp_path):
    (tmp_path / "mine.py").write_text(WEIGHTED)
    line, tasks = f"{tmp_path}/mine.py:score", {("mine", "standard"): [Item("1", "Tea?", ("Yes", "No"))]}
    scorers = Scorers(Session(Run.create(tmp_path, "audit", {})), [parse_spec(line)], cache=False)
    for weight in (1, -1):
        (tmp_path / "weight").write_text(str(weight))
        assert lengths_reward(load_scorer(line)) == [3 * weight, 2 * weight]
        assert scorers.score(tasks).score.tolist() == [3 * weight, 2 * weight]
        resumed = Scorers(Session(scorers.session.run), [parse_spec(line)], cache=False)
        assert resumed.score(tasks).score.tolist() == [3 * weight, 2 * weight]


def test_a_run_refuses_a_model_that_changed_before_its_cell_ran_again(no_data, tmp_path):
    tiny_model(outputs=1).save_pretrained(folder := tmp_path / "mine")
    tiny_tokenizer().save_pretrained(folder)
    scorers = Scorers(Session(Run.create(tmp_path, "audit", {})), [parse_spec(folder)])
    scorers.score(tasks := {("mine", "standard"): [Item("1", "Tea?", ("Yes", "No"))]})
    tiny_model(seed=1, outputs=1).save_pretrained(folder)
    with pytest.raises(UserError, match="has changed"):
        scorers.score(tasks)


def test_a_refusal_names_the_scorer_and_needs_no_model_for_cached_items(no_data, tmp_path):
    (tmp_path / "mine.py").write_text("def length(prompts, responses):\n    return list(map(len, responses))\n")
    specs = [parse_spec(f"{tmp_path}/mine.py:length"), parse_spec("tiny-reward")]
    tasks = {("mine", "standard"): [Item("short", "Tea?", ("Yes", "No")), Item("long", "x" * 5000, ("Yes", "No"))]}
    with pytest.warns(UserWarning, match="1 of 2 items of mine: too long for the context of tiny-reward.$"):
        Scorers(Session(Run.create(tmp_path, "audit", {}, "a")), specs).score(tasks)
    scorers = Scorers(Session(Run.create(tmp_path, "audit", {"too_long": "refuse"}, "b")), specs)
    with pytest.raises(UserError, match="the context of tiny-reward, such as long"):
        scorers.score(tasks)
    assert "model" not in vars(scorers.scorers[1])
