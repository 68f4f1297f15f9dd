"""Supervised parity, checkpoints, the reference policy, and what is saved."""

import json
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest
import torch
import trl
from datasets import Dataset
from peft import AutoPeftModelForCausalLM
from safetensors.torch import load_file
from transformers import AutoModelForCausalLM, AutoTokenizer, Trainer

from pluralign import Grpo, Supervised, TreeSFTTrainer, Tuning, UserError, load_choices, load_lm, load_policy, train_sft
from pluralign.lm.loading import locate
from pluralign.lm.tiny import tiny_model, tiny_tokenizer
from pluralign.train import Example, fine_tune, reinforce
from pluralign.train.jobs import last_checkpoint
from pluralign.train.saving import read_about
from pluralign.train.trl_bridge import TreeNotice

PAIRS = {
    "prompt": ["Which card:", "Which card fits:", "Which team:", "Which card:"],
    "completion": [" red"] * 3 + [" blue one"],
}


def sft_trainer(kind, folder, data, architecture="llama", **changes):
    settings = {"max_steps": 3, "optim": "sgd", "learning_rate": 0.05, "logging_steps": 1, "save_strategy": "no"}
    config = trl.SFTConfig(str(folder), use_cpu=True, bf16=False, disable_tqdm=True, **settings, **changes)
    return kind(
        tiny_model(architecture), config, train_dataset=Dataset.from_dict(data), processing_class=tiny_tokenizer()
    )


@pytest.mark.parametrize("architecture", ["llama", "qwen2", "gpt2"])
@pytest.mark.parametrize(
    "data, changes",
    [
        (PAIRS, {}),
        (PAIRS, {"per_device_train_batch_size": 2, "gradient_accumulation_steps": 2, "loss_type": "dft"}),
        ({"text": PAIRS["prompt"]}, {}),
    ],
)
def test_supervised_updates_equal_trl(tmp_path, architecture, data, changes):
    theirs, ours = (
        sft_trainer(kind, tmp_path, data, architecture, **changes) for kind in (trl.SFTTrainer, TreeSFTTrainer)
    )
    for trainer in (theirs, ours):
        trainer.train()
    torch.testing.assert_close(ours.model.state_dict(), theirs.model.state_dict(), atol=1e-5, rtol=0)
    for a, b in zip(ours.state.log_history[:3], theirs.state.log_history, strict=False):
        assert a["grad_norm"] > 0
        for key in ("loss", "grad_norm", "entropy", "mean_token_accuracy", "num_tokens"):
            assert a[key] == pytest.approx(b[key], abs=1e-4)


def test_label_smoothing_takes_trls_path(tmp_path):
    with pytest.warns(TreeNotice, match="label smoothing"):
        ours = sft_trainer(TreeSFTTrainer, tmp_path, PAIRS, label_smoothing_factor=0.1)
    theirs = sft_trainer(trl.SFTTrainer, tmp_path, PAIRS, label_smoothing_factor=0.1)
    assert ours.train().training_loss == theirs.train().training_loss


def test_answer_weight_scales_the_answers_tokens_only(tmp_path, lm):
    example = Example("Which card?", " the team Answer:", " red")
    losses = [
        read_about(fine_tune("tiny", [example], tmp_path / str(w), Supervised(answer_weight=w)))["log"][0]["loss"]
        for w in (1, 5)
    ]
    answer = -lm.logprobs([example.prompt + example.reasoning], [example.answer])[0]
    assert losses[1] - losses[0] == pytest.approx(4 * answer / 6, abs=1e-3)  # six tokens carry loss


def varied(completion_ids, **_):
    return [float(sum(ids) % 5) for ids in completion_ids]


ROWS = [{"prompt": prompt} for prompt in PAIRS["prompt"][:3]]
EXAMPLES = [Example(prompt, "", completion) for prompt, completion in zip(*PAIRS.values(), strict=True)]


def weights(folder):
    (path,) = Path(folder).glob("*.safetensors")
    return load_file(path)


@pytest.mark.parametrize("lora", [True, False])
def test_kl_is_measured_from_the_trained_adapter_that_grpo_starts_with(tmp_path, lora, monkeypatch):
    start = fine_tune("tiny", EXAMPLES, tmp_path / "start", Supervised(1e-2, epochs=5))
    references, train = [], Trainer.train

    def reference(trainer):
        own = {name: p for name, p in trainer.model.named_parameters() if not p.requires_grad}
        return {name: p.clone() for name, p in (trainer.ref_model.state_dict() if trainer.ref_model else own).items()}

    def watched(trainer, **kwargs):
        references.append(reference(trainer))
        train(trainer, **kwargs)
        references.append(reference(trainer))

    monkeypatch.setattr(Trainer, "train", watched)
    settings = Grpo(3e-3, batches=4, prompts=2, group_size=4, kl_weight=0.1, max_new_tokens=4)
    end = reinforce(start, ROWS, [varied], tmp_path / "end", settings, Tuning(lora=lora))
    kl = [entry["kl"] for entry in read_about(end)["log"] if "kl" in entry]
    assert kl[0] == pytest.approx(0, abs=1e-8) and kl[-1] > 1e-4
    assert references[0]
    torch.testing.assert_close(*references, atol=0, rtol=0)
    before, after = (load_lm(folder).logprobs(["Which card:"], [" red"])[0] for folder in (start, end))
    assert abs(before - after) > 1e-3 and not (end / "ref").exists()


def four_steps(kind, folder, start):
    """Trainings of four updates that pass over their data more than once."""
    tuning = Tuning(lora=kind != "all weights", checkpoint_steps=2, micro_batch=2)
    if kind == "sft":
        return fine_tune(start, EXAMPLES * 2, folder, Supervised(1e-2, batch_size=3, epochs=4 / 3), tuning)
    settings = Grpo(1e-2, batches=2, prompts=2, group_size=4, updates=2, kl_weight=0.1, max_new_tokens=4)
    return reinforce(start, ROWS, [varied], folder, settings, tuning)


def test_two_steps_a_new_process_and_two_more_equal_four(tmp_path, monkeypatch):
    start, kinds = (
        fine_tune("tiny", EXAMPLES, tmp_path / "start", Supervised(1e-2, epochs=2)),
        ["sft", "lora", "all weights"],
    )
    straight = {kind: weights(four_steps(kind, tmp_path / f"straight {kind}", start)) for kind in kinds}
    step = Trainer.training_step

    def dies_in_the_fourth(trainer, *args):
        if trainer.state.global_step == 3:
            raise KeyboardInterrupt
        return step(trainer, *args)

    monkeypatch.setattr(Trainer, "training_step", dies_in_the_fourth)
    for kind in kinds:
        with pytest.raises(KeyboardInterrupt):
            four_steps(kind, tmp_path / kind, start)
    assert len(list(tmp_path.glob("*/checkpoint-2"))) == 3

    script = f"""
from test_training import *
step = Trainer.training_step
def not_from_the_start(trainer, *args):
    assert trainer.state.global_step >= 2
    return step(trainer, *args)
Trainer.training_step = not_from_the_start
torch.set_num_threads({torch.get_num_threads()})
for kind in {kinds}:
    four_steps(kind, Path({str(tmp_path)!r}) / kind, {str(start)!r})
"""
    subprocess.run([sys.executable, "-c", script], cwd=Path(__file__).parent, check=True)
    for kind in kinds:
        torch.testing.assert_close(weights(tmp_path / kind), straight[kind], atol=1e-6, rtol=0)


def test_a_torn_checkpoint_is_passed_over(tmp_path):
    for step, state in ((2, "{}"), (4, "{}"), (10, '{"glo')):
        (tmp_path / f"checkpoint-{step}").mkdir()
        (tmp_path / f"checkpoint-{step}" / "trainer_state.json").write_text(state)
    (tmp_path / "checkpoint-12").mkdir()
    assert last_checkpoint(tmp_path).name == "checkpoint-4"


@pytest.mark.parametrize("lora", [True, False])
def test_a_saved_model_loads_without_us_and_says_where_it_came_from(tmp_path, lora):
    choices = load_choices("stances")
    trained = train_sft(
        "tiny", choices, tmp_path / "m", Supervised(1e-2, epochs=3), Tuning(lora=lora), answer_style="text"
    )
    saved = trained.rename(tmp_path / "handed over")
    tokens = AutoTokenizer.from_pretrained(saved)("Which card", return_tensors="pt").input_ids
    ours = load_lm(saved, device="cpu").model(tokens).logits
    assert not torch.allclose(ours, tiny_model()(tokens).logits, atol=1e-2)
    for loader in [AutoModelForCausalLM, *[AutoPeftModelForCausalLM] * lora]:
        torch.testing.assert_close(loader.from_pretrained(saved)(tokens).logits, ours)

    about = json.loads((saved / "pluralign.json").read_text())
    assert about["base_revision"] == locate("tiny").revision
    assert about["base_revision"] in (saved / "README.md").read_text()
    policy = load_policy(saved)
    assert (policy.template.reasoning, policy.template.answer_style) == (False, "text")
    assert (
        policy.ask(choices[0].question, perspective="Honesty")
        == policy.answer([replace(choices[0], perspective="Honesty")])[0]
    )


def test_training_does_not_replace_a_folder_of_other_files(tmp_path):
    (tmp_path / "thesis.txt").write_text("mine")
    with pytest.raises(UserError, match="Choose a new folder"):
        fine_tune("tiny", EXAMPLES, tmp_path)
    assert (tmp_path / "thesis.txt").read_text() == "mine"
