"""Whole trainings and experiments in two CPU processes."""

import os
import signal
import time
from dataclasses import replace
from functools import partial

import psutil
import pytest
import torch
from accelerate import DistributedType
from accelerate.state import AcceleratorState, PartialState
from toy import EXAMPLES, ROWS, varied, weights

from pluralign import Grpo, Supervised, Tuning
from pluralign.cli.main import main
from pluralign.core.console import Stopped
from pluralign.core.errors import RunError
from pluralign.lab.run import Run
from pluralign.lm import Placement
from pluralign.train import jobs
from pluralign.train.distributed import launch, launch_config
from pluralign.train.grpo import reinforce
from pluralign.train.sft import fine_tune

TWO = Placement("cpu", processes=2)
GRPO = Grpo(1e-3, batches=3, prompts=2, group_size=4, updates=2, kl_weight=0.1, max_new_tokens=4)


@pytest.mark.parametrize(
    "experiment",
    [
        "steer",
        "reward_training",
        "faithful_tuning",
        "head_editing",
        "process",
        "critique",
        "audit",
        "distributional",
        "overton",
        "tradeoff",
        "propagation",
        "transfer",
    ],
)
def test_an_experiment_runs_in_two_processes(tmp_path, monkeypatch, experiment):
    monkeypatch.chdir(tmp_path)
    fewer = {
        "steer": ["-p", "methods", "direct,sft+grpo"],
        "critique": ["-p", "methods", "cdra", "-p", "sources", "options"],
        "distributional": ["-p", "methods", "soft,grpo", "-p", "grpo_prompts", "1"],  # a group on both processes
        "reward_training": ["-p", "ways", "pooled"],
        "faithful_tuning": ["-p", "strategies", "DF", "-p", "more_data", "[]"],
    }.get(experiment, [])
    assert main(["run", experiment, "--profile", "smoke", "--name", "x", "-p", "processes", "2", *fewer]) == 0
    assert Run(tmp_path / "runs/x").metrics.value.notna().any()


def test_sigterm_saves_and_the_same_call_ends_with_the_same_weights(tmp_path):
    tuning, parent, flag = Tuning(placement=TWO, checkpoint_steps=100), os.getpid(), tmp_path / "signal"

    def reward(completion_ids, trainer_state, **_):
        if flag.exists() and trainer_state.global_step == 2 and os.environ["RANK"] == "0":
            flag.unlink()
            os.kill(parent, signal.SIGTERM)
            time.sleep(2)
        return varied(completion_ids)

    train = partial(reinforce, "tiny", ROWS, [reward], settings=GRPO, tuning=tuning)
    expected = weights(train(tmp_path / "unbroken"))
    flag.touch()
    with pytest.raises(Stopped):
        train(tmp_path / "broken")
    assert list(tmp_path.glob("broken-*/checkpoint-4/trainer_state.json"))
    torch.testing.assert_close(weights(train(tmp_path / "broken")), expected, atol=0, rtol=0)


@pytest.mark.parametrize("dies, error, message", [(False, KeyError, "In process 1"), (True, RunError, "has died")])
def test_one_processs_failure_is_reported_and_ends_the_others(tmp_path, dies, error, message):
    def work():
        (tmp_path / str(os.getpid())).touch()
        time.sleep(600 if os.environ["RANK"] == "0" else 5)
        if dies:
            os.kill(os.getpid(), signal.SIGKILL)
        raise KeyError("out of luck")

    with pytest.raises(error, match=message):
        launch(work, launch_config("", TWO))
    assert [psutil.pid_exists(int(path.name)) for path in tmp_path.iterdir()] == [False, False]


def both_trainings(folder, config):
    """accelerate shards only on GPUs, so with `fsdp` it is told that it has some."""
    begin, copy, copies = AcceleratorState.__init__, jobs.whole_copy, []

    def sharding(state, *args, fsdp_plugin=None, **kwargs):
        begin(state, *args, fsdp_plugin=fsdp_plugin, **kwargs)
        if fsdp_plugin:
            state.distributed_type, state.fsdp_plugin = DistributedType.FSDP, fsdp_plugin
            PartialState().distributed_type = DistributedType.FSDP

    AcceleratorState.__init__ = sharding
    jobs.whole_copy = lambda *args: copies.append(1) or copy(*args)
    found = []
    for lora in (False, True):
        tuning = Tuning(
            lora,
            micro_batch=1,
            checkpoint_steps=2,
            activation_checkpointing=True,
            placement=TWO,
            accelerate_config=config,
        )
        start = fine_tune(
            "tiny", EXAMPLES * 2, folder / f"sft-{lora}", Supervised(1e-3, batch_size=4, epochs=2), tuning
        )
        found += [weights(start), weights(reinforce(start, ROWS, [varied], folder / f"grpo-{lora}", GRPO, tuning))]
    halved = replace(
        tuning, placement=replace(TWO, dtype="bfloat16")
    )  # a new adapter, whose first pass is the reference's
    AcceleratorState._reset_state()
    reinforce("tiny", ROWS, [varied], folder / "bf16", replace(GRPO, updates=1), halved)
    return found, len(copies)


@pytest.mark.filterwarnings("ignore:FSDP needs GPUs")
def test_sharded_weights_train_as_whole_ones_do(tmp_path):
    (whole, none), (sharded, gathered) = (
        launch(partial(both_trainings, tmp_path / f"with {name}", name), launch_config(name, TWO))
        for name in ("", "fsdp")
    )
    assert (none, gathered) == (0, 5)
    torch.testing.assert_close(sharded, whole, atol=2e-4, rtol=0)
