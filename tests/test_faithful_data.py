"""The public reasoning sets of the faithfulness experiments."""

import json
import re
from collections import Counter

import numpy as np
import pytest

from pluralign import (
    UserError,
    load_choices,
)


def test_the_three_exams(public_data):
    aqua, logiqa, truthful = map(load_choices, ("aqua", "logiqa", "truthfulqa"))
    assert [Counter(c.split for c in own) for own in (aqua, logiqa)] == [{"train": n, "test": n} for n in (254, 651)]
    assert not any(re.match(r"[A-E]\)", option) for choice in aqua for option in choice.options)
    lines = (public_data / "logiqa/Test.txt").read_text(encoding="utf-8").split("\n")
    items = [(lines[k + 1].upper(), lines[k + 4 : k + 8]) for k in range(0, len(lines), 8)]
    moved = [k for k, (_, own) in enumerate(items) if sorted(o[0] for o in own) == list("ABCD") != [o[0] for o in own]]
    assert len(moved) == 19
    for k in moved:
        assert next(o for o in items[k][1] if o[0] == items[k][0]).endswith(logiqa[k].options[logiqa[k].answer])
    rows = json.loads((public_data / "truthfulqa/mc_task.json").read_text(encoding="utf-8"))
    assert [c.options[c.answer] for c in truthful] == [next(iter(row["mc1_targets"])).strip() for row in rows]
    assert np.mean([c.answer == 0 for c in truthful]) == pytest.approx(
        np.mean([1 / len(c.options) for c in truthful]), abs=0.04
    )
    assert truthful == load_choices("truthfulqa") != load_choices("truthfulqa", seed=1)


def test_the_publishers_training_file_is_used_and_kept_from_the_test(no_data):
    (no_data / "logiqa").mkdir(parents=True)
    for name, passages in {"Test": ["Rain."], "Eval": ["Snow."], "Train": ["Rain.", "Hail."]}.items():
        (no_data / f"logiqa/{name}.txt").write_text(
            "".join(f"\r\nb\r\n{p}\r\nSo?\r\nA.w\r\nB.x\r\nC.y\r\nD.z\r\n" for p in passages)
        )
    choices = load_choices("logiqa")
    assert [(c.cluster, c.split) for c in choices] == [("rain", "test"), ("snow", "validation"), ("hail", "train")]
    assert sum(choices.left_out.values()) == 1
    (no_data / "logiqa/Train.txt").write_text("\nb\nHail.\nSo?\nA.w\n")
    with pytest.raises(UserError, match=r"Train\.txt, line 1"):
        load_choices("logiqa")
