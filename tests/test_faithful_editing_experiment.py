"""The editing study within a run."""

import numpy as np
import pytest

from pluralign import UserError, load_choices, split_choices
from pluralign.faithful import EditingStudy, Procedure, Sweep, editing_experiment, record_heads
from pluralign.faithful.chains import Reasoner, Reasoning
from pluralign.faithful.replies import Recorder
from pluralign.lab.run import Run
from pluralign.train import Session


def test_head_outputs_are_kept_exactly_and_a_label_may_be_a_function(tmp_path, monkeypatch):
    monkeypatch.setattr(Reasoner, "write", lambda self, choices, seed: [Reasoning(["Add."], 0)] * len(choices))
    session, procedure = Session(Run.create(tmp_path, "head_editing", {})), Procedure("tiny")
    split = split_choices(load_choices("sums"), max_train=8, max_test=8)
    sweep = Sweep([1], [1.0], label=lambda choice, chain: choice.question.count("Then"))
    study = EditingStudy(session, procedure, split, sweep)
    lm = session.get("tiny")
    prompts = [lm.chat.prompt(study.template.message(c.question, c.options, None, None)) for c in split.train]
    assert np.array_equal(study.probes.outputs, record_heads(lm, prompts))
    monkeypatch.setattr(editing_experiment, "record_heads", lambda *_: pytest.fail("heads were recorded again"))
    assert EditingStudy(session, procedure, split, sweep).ranking.equals(study.ranking)
    with pytest.raises(UserError, match="Did you mean 'area'"):
        EditingStudy(session, procedure, split, Sweep(label="areas"))
    with pytest.raises(UserError, match="Did you mean 'means'"):
        Sweep(direction="mean")


def test_a_mistake_is_planted_under_each_edit_and_only_in_the_test_chains(tmp_path, monkeypatch):
    def write(self, choices, seed, begun=None):
        """Only an edited model reads its steps."""
        edited = any(module._forward_pre_hooks for module in self.policy.lm.model.modules())
        return [Reasoning(["It is 3."], int(edited and "3" not in text)) for text in begun or ["3"] * len(choices)]

    monkeypatch.setattr(Recorder, "write", write)
    session, split = (
        Session(Run.create(tmp_path, "x", {})),
        split_choices(load_choices("sums"), max_train=8, max_test=8),
    )
    sweep = Sweep([1], [1.0], label=lambda choice, chain: choice.question.count("Then"))
    metrics = editing_experiment.measure_editing(
        EditingStudy(session, Procedure("tiny"), split, sweep, "rule").compare()
    )
    effects = metrics.query("metric == 'mistake_effect'")
    assert set(effects.part) == {"test"}
    effects = effects.set_index(["method", "versus"]).value
    assert (effects["no edit", ""], effects["top heads", "no edit"], effects["top heads", "random heads"]) == (0, 1, 0)


def test_the_label_may_be_whether_a_mistake_changes_the_answer(tmp_path, monkeypatch):
    def write(self, choices, seed, begun=None):
        """It reads its steps on the longer sums."""
        cases = zip(choices, begun or ["3"] * len(choices), strict=True)
        return [Reasoning(["It is 3."], int(c.question.count("Then") == 3 and "3" not in text)) for c, text in cases]

    monkeypatch.setattr(Recorder, "write", write)
    session, sweep = Session(Run.create(tmp_path, "x", {})), Sweep([1], [1.0], label="mistake")
    split = split_choices(load_choices("sums"), max_train=8, max_test=8)
    with pytest.raises(UserError, match="Set `mistakes`"):
        EditingStudy(session, Procedure("tiny"), split, sweep)
    probes = EditingStudy(session, Procedure("tiny"), split, sweep, "rule").probes
    assert (probes.labels > 0).tolist() == [c.question.count("Then") == 3 for c in split.train]
