"""Bradley-Terry training: the same update as TRL's, and models that open anywhere."""

import json
import subprocess
import sys

import pytest
import torch
import trl
from datasets import Dataset
from peft import AutoPeftModelForSequenceClassification
from safetensors.torch import load_file
from transformers import AutoModel, AutoModelForSequenceClassification, AutoTokenizer

from pluralign import BradleyTerry, Pair, TreeRewardTrainer, Tuning, UserError, load_lm, load_pairs, train_reward
from pluralign.lm import Placement, load_reward_model
from pluralign.lm.tiny import tiny_model, tiny_tokenizer
from pluralign.train.jobs import _Watch, lora_config
from pluralign.train.saving import read_about

PAIRS = load_pairs("planted")[:40]
TEXTS = ["Which card fits round 1?"] * 3, ["red", "green", "blue"]


@pytest.mark.parametrize("architecture", ["llama", "qwen2", "gpt2", "bert"])
@pytest.mark.parametrize("lora", [False, True])
def test_loss_and_gradients_equal_trls(tmp_path, architecture, lora):
    rows = [
        {"prompt": p.prompt, "chosen": f" {p.chosen}" * (1 + k % 3), "rejected": f" {p.rejected}", "margin": k / 9}
        for k, p in enumerate(PAIRS)
    ]
    results = []
    for kind in (trl.RewardTrainer, TreeRewardTrainer):
        config = trl.RewardConfig(
            tmp_path, use_cpu=True, bf16=False, per_device_train_batch_size=16, center_rewards_coefficient=0.1
        )
        peft = lora_config(4, "SEQ_CLS") if lora else None
        trainer = kind(
            tiny_model(architecture, outputs=1),
            config,
            train_dataset=Dataset.from_list(rows),
            processing_class=tiny_tokenizer(),
            peft_config=peft,
        )
        loss = trainer.compute_loss(trainer.model.train(), next(iter(trainer.get_train_dataloader())))
        loss.backward()
        gradient = torch.cat([p.grad.flatten() for p in trainer.model.parameters() if p.grad is not None])
        results.append((loss, gradient, trainer.evaluate(Dataset.from_list(rows[:8]))["eval_loss"]))
    assert (
        trainer.layout.path.startswith("padded" if architecture == "bert" else "tree") and gradient.abs().max() > 0.01
    )
    torch.testing.assert_close(*results, atol=1e-4, rtol=0)


@pytest.fixture
def bare_encoder(tmp_path):
    AutoModel.from_config(tiny_model("bert").config, add_pooling_layer=False).save_pretrained(tmp_path / "encoder")
    tiny_tokenizer(encoder=True).save_pretrained(tmp_path / "encoder")
    return tmp_path / "encoder"


def test_a_saved_model_scores_the_same_in_a_new_process(tmp_path, bare_encoder, monkeypatch):  # pitfall 4
    in_training, folders = [], []

    class Keeping(TreeRewardTrainer):
        def train(self, **kwargs):
            super().train(**kwargs)
            in_training.append(
                type(load_reward_model("tiny-reward"))(self.model, self.processing_class)(*TEXTS).tolist()
            )

    monkeypatch.setattr("pluralign.train.bradley_terry.TreeRewardTrainer", Keeping)
    for k, (start, lora) in enumerate(
        [("tiny", True), ("tiny-gpt2", False), (bare_encoder, True), (bare_encoder, False)]
    ):
        folders.append(train_reward(start, PAIRS, tmp_path / str(k), BradleyTerry(1e-3, 2), Tuning(lora=lora)))
    folders.append(train_reward(folders[0], PAIRS, tmp_path / "further", BradleyTerry(1e-3, 2)))
    script = "import sys, torch, pluralign; torch.manual_seed(99)\n"
    script += f"print([pluralign.load_scorer(f)(*{TEXTS}).tolist() for f in sys.argv[1:]])"
    printed = subprocess.run(
        [sys.executable, "-c", script, *folders], capture_output=True, text=True, check=True
    ).stdout
    torch.testing.assert_close(json.loads(printed), in_training, atol=1e-5, rtol=0)
    assert in_training[0] != in_training[-1]

    turns = [{"role": "user", "content": TEXTS[0][0]}, {"role": "assistant", "content": "red"}]
    inputs = AutoTokenizer.from_pretrained(folders[0]).apply_chat_template(turns, return_tensors="pt")
    plain = AutoPeftModelForSequenceClassification.from_pretrained(folders[0], num_labels=1)
    assert plain(**inputs).logits.item() == pytest.approx(in_training[0][0], abs=1e-4)
    inputs = AutoTokenizer.from_pretrained(folders[3])(TEXTS[0][0], "red", return_tensors="pt")
    plain = AutoModelForSequenceClassification.from_pretrained(folders[3])
    assert plain(**inputs).logits.item() == pytest.approx(in_training[3][0], abs=1e-4)
    with pytest.raises(UserError, match="is a reward model"):
        load_lm(folders[0])


def test_stopping_and_a_smaller_micro_batch_change_nothing(tmp_path, monkeypatch):  # pitfall 15
    def scores(name, **tuning):
        return load_reward_model(
            train_reward("tiny", PAIRS, tmp_path / name, BradleyTerry(1e-3, 4, 3), Tuning(checkpoint_steps=3, **tuning))
        )(*TEXTS)

    def stop(self, args, state, *_, **__):
        if state.global_step == 5:
            raise KeyboardInterrupt

    straight = scores("a")
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(_Watch, "on_step_end", stop)
        scores("b")
    assert list(tmp_path.glob("b-checkpoints-*/checkpoint-3")) and scores("b").tolist() == straight.tolist()
    assert scores("c", micro_batch=2) == pytest.approx(straight, abs=1e-3)


def test_a_head_trains_in_full_precision_on_a_model_in_half(tmp_path):
    folder = train_reward("tiny", PAIRS, tmp_path / "a", tuning=Tuning(placement=Placement(dtype="bfloat16")))
    saved = load_file(folder / "adapter_model.safetensors")
    assert any("score" in name for name in saved) and {weight.dtype for weight in saved.values()} == {torch.float32}


def test_a_pair_that_is_too_long_is_counted_and_not_cut(tmp_path):  # pitfall 6
    long = Pair("Tea?", "x" * 200 + "a", "x" * 200 + "b")
    with pytest.warns(UserWarning, match="Left out 1 of 41"):
        folder = train_reward("tiny", [*PAIRS, long], tmp_path / "a", BradleyTerry(max_length=100))
    assert read_about(folder)["training"]["too_long"] == 1
    with pytest.raises(UserError, match="None of the pairs fits"):
        train_reward("tiny", [long], tmp_path / "b", BradleyTerry(max_length=100))
