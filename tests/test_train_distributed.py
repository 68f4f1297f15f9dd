"""Training, scoring and sampling in two processes."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import torch
from test_faithful_head_editing import an_edit
from test_train_grpo import UNEVEN, make
from toy import varied

from pluralign import Sampling, Supervised, TreeGRPOTrainer, Tuning, UserError, load_lm
from pluralign.faithful import record_heads
from pluralign.lm import Placement
from pluralign.train import StepReward
from pluralign.train.distributed import launch, launch_config

TWO = Placement("cpu", processes=2)


def rollouts_by_prompt(prompts, trainer):
    completions = [[3 + (len(p) + k % 4 * j) % 5 for j in range(2 + k % 4)] for k, p in enumerate(prompts)]
    return {"prompt_ids": trainer.processing_class(prompts).input_ids, "completion_ids": completions, "logprobs": None}


def tied_in_the_first_half(prompts, completion_ids, **_):
    return [1.0 if p in UNEVEN[:2] else r for p, r in zip(prompts, varied(completion_ids), strict=True)]


def step_scores(steps, **_):
    return [[len(step) % 3 for step in own] for own in steps]


def one_update(folder, processes):
    """The weights before and after one update of SGD, for each kind of reward; and the tokens that this process ran."""
    found, counts = {}, []
    for name, reward in {"tied": tied_in_the_first_half, "steps": StepReward(step_scores)}.items():
        settings = {"per_device_train_batch_size": 16 // processes, "shuffle_dataset": False, "max_steps": 1}
        trainer = make(TreeGRPOTrainer, folder, reward=reward, rollouts=rollouts_by_prompt, **settings)
        trainer.layout = replace(trainer.layout, budget=8)  # so that the processes make unequally many passes
        if name == "tied":
            trainer.model.get_input_embeddings().register_forward_hook(lambda _, x, y: counts.append(x[0].numel()))
        before = torch.nn.utils.parameters_to_vector(trainer.model.parameters()).detach()
        trainer.train()
        found[name] = before, torch.nn.utils.parameters_to_vector(trainer.model.parameters()).detach()
    return found, sum(counts)


def test_two_processes_make_one_processs_update_even_if_one_has_only_tied_groups(tmp_path):
    shared, tokens = launch(partial(one_update, tmp_path, 2), launch_config("", TWO))
    assert tokens == 1  # the first process skipped every rollout
    for name, (before, after) in one_update(tmp_path, 1)[0].items():
        assert (after - before).abs().max() > 1e-3
        torch.testing.assert_close(shared[name][1], after, atol=1e-5, rtol=0)


def test_copies_score_sample_and_edit_as_one_model_does(lm):
    shared, prompts = load_lm("tiny", device="cpu", processes=2), [f"{word} {k}" for k in range(3) for word in UNEVEN]

    def scores(model):
        with an_edit(lm).applied(model):
            edited = model.logprobs(prompts, [" red"] * 12)
        return np.stack([edited, model.logprobs(prompts, [" red"] * 12)])

    assert np.abs(np.subtract(*scores(lm))).min() > 1e-3
    np.testing.assert_allclose(scores(shared), scores(lm), atol=1e-4)
    np.testing.assert_allclose(record_heads(shared, prompts), record_heads(lm, prompts), atol=1e-4)
    assert shared.sample(prompts, Sampling(4)) == lm.sample(prompts, Sampling(4))
    (drawn,) = shared.sample(prompts[:1], Sampling(8, 2.0), n=8)
    assert len({completion.text for completion in drawn}) == 8 and len(shared.copies.helpers) == 1


@pytest.mark.parametrize(
    "text, message",
    [
        ("distributed_type: DEEPSPEED", "asks for DEEPSPEED"),
        ("{distributed_type: FSDP, fsdp_config: {fsdp_version: 1}}", "fsdp_version 2"),
        ("num_machines: 2", "several machines"),
        ("num_processes: 4", "has 4 processes, not 2"),
        ("just words", "no configuration"),
        ("{", "must be fsdp, or a file"),
    ],
)
def test_a_configuration_that_cannot_work_is_refused(tmp_path, text, message):
    (tmp_path / "mine.yaml").write_text(text)
    with pytest.raises(UserError, match=message):
        Tuning(placement=TWO, accelerate_config=str(tmp_path / "mine.yaml"))


def test_a_batch_that_the_processes_cannot_share_is_refused():
    with pytest.raises(UserError, match="multiple of 2"):
        Tuning(placement=TWO).check(Supervised(batch_size=3))
