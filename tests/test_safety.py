"""Training never loses a file, resumes another training's work, or saves a model that diverged."""

import json
import random
import shutil
from functools import partial

import numpy as np
import pytest
import torch
from toy import EXAMPLES, ROWS
from transformers import Trainer

from pluralign import BradleyTerry, Grpo, Supervised, Tuning, UserError, load_lm, train_reward
from pluralign.core.errors import RunError
from pluralign.core.identity import code_identity
from pluralign.data.pairs import Pair
from pluralign.lm.loading import locate
from pluralign.train import fine_tune, reinforce

pytestmark = pytest.mark.filterwarnings("ignore::pluralign.train.grpo.ConstantRewardWarning")
GRPO = Grpo(1e-2, batches=3, prompts=1, group_size=4, max_new_tokens=3)


def tune(start, folder, lora=True, rate=1e-2, epochs=2):
    return fine_tune(start, EXAMPLES, folder, Supervised(rate, epochs=epochs), Tuning(lora=lora))


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    tune(tune("tiny", folder / "warm", lora=False), folder / "adapters" / "steered")
    return folder


@pytest.fixture
def models(trained, tmp_path):
    """A model with all its weights trained and an adapter on it, copied to where nothing names the originals."""
    folder = shutil.copytree(trained, tmp_path / "models")
    config = folder / "adapters" / "steered" / "adapter_config.json"
    config.write_text(config.read_text().replace(str(trained), str(folder)))
    return folder


@pytest.mark.parametrize(
    "start, target", [("warm", "warm"), ("adapters/steered", "adapters/steered"), ("adapters/steered", "link")]
)
def test_a_model_is_never_trained_over_the_one_that_it_starts_from(models, start, target):
    (models / "link").symlink_to(models / "warm")
    before = contents(models)
    with pytest.raises(UserError, match="starts from"):
        reinforce(models / start, ROWS, [lambda completions, **_: [0.0] * len(completions)], models / target, GRPO)
    assert contents(models) == before


@pytest.mark.parametrize("listed", [True, False], ids=["today", "format 1"])
def test_training_again_replaces_our_files_and_no_others(models, listed):
    warm = models / "warm"
    shutil.copytree(warm, warm / "best")
    (warm / "notes.txt").write_text("mine")
    if not listed:
        (warm / ".pluralign-files").unlink()
    nested = contents(warm / "best")
    tune("tiny", warm)
    assert (warm / "notes.txt").read_text() == "mine" and contents(warm / "best") == nested
    assert locate(warm).base and not (warm / "model.safetensors").exists() and not (warm / "config.json").exists()


@pytest.mark.parametrize("listed", [True, False], ids=["today", "format 1"])
def test_an_edited_model_card_is_not_replaced(models, listed, monkeypatch):
    with (models / "warm" / "README.md").open("a") as card:
        card.write("\nOur evaluation.\n")
    if not listed:
        (models / "warm" / ".pluralign-files").unlink()
    monkeypatch.delattr(Trainer, "train")  # it is refused before any training
    with pytest.raises(UserError, match=r"README\.md"):
        tune("tiny", models / "warm")


def test_an_adapter_refuses_a_base_that_was_trained_again(models):
    tune("tiny", models / "warm", lora=False, rate=1e-3)
    with pytest.raises(UserError, match="has changed since"):
        load_lm(models / "adapters" / "steered")


def test_an_adapter_and_its_base_can_move_together(models, tmp_path):
    before = load_lm(models / "adapters" / "steered").logprobs(["Which card:"], [" red"])
    moved = models.rename(tmp_path / "archive")
    assert load_lm(moved / "adapters" / "steered").logprobs(["Which card:"], [" red"]) == before
    shutil.rmtree(moved / "warm")
    with pytest.raises(UserError, match="is gone"):
        load_lm(moved / "adapters" / "steered")


def defined(source, **names):
    names["__name__"] = "a notebook"
    exec(source, names)
    return names["reward"]


@pytest.fixture
def crash_then(tmp_path, monkeypatch):
    """Trains with one reward until the third update, and returns the first update of a training with another."""
    step, updates, crash = Trainer.training_step, [], [True]

    def watched(trainer, *args):
        if crash and trainer.state.global_step == 2:
            raise KeyboardInterrupt
        updates.append(trainer.state.global_step)
        return step(trainer, *args)

    def train(first, second, between=lambda: None):
        with pytest.raises(KeyboardInterrupt):
            reinforce("tiny", ROWS, [first], tmp_path / "model", GRPO, Tuning(checkpoint_steps=1))
        crash.clear(), updates.clear(), between()
        reinforce("tiny", ROWS, [second], tmp_path / "model", GRPO, Tuning(checkpoint_steps=1))
        return updates[0]

    monkeypatch.setattr(Trainer, "training_step", watched)
    return train


COUNTS = "def reward(completions, **_):\n    return [float(len(text)) for text in completions]"


@pytest.mark.parametrize("edited, first_update", [("\n# a comment\n" + COUNTS, 2), (COUNTS.replace("[f", "[-f"), 0)])
def test_only_the_same_reward_resumes_its_checkpoints(crash_then, edited, first_update, tmp_path):
    assert crash_then(defined(COUNTS), defined(edited)) == first_update
    assert len(list(tmp_path.glob("model-checkpoints-*"))) == (first_update == 0)  # the old reward's are kept


def test_a_reward_whose_file_of_weights_changed_does_not_resume(crash_then, tmp_path):
    (weight := tmp_path / "weight.json").write_text("1")

    def reward(completions, **_):
        return [len(text) * json.loads(weight.read_text()) for text in completions]

    with pytest.raises(UserError, match="other scores"):
        crash_then(reward, reward, lambda: weight.write_text("-1"))
    assert list(tmp_path.glob("*/checkpoint-2"))


def test_a_noisy_reward_resumes(crash_then):
    def reward(completions, **_):
        return [random.SystemRandom().random() for _ in completions]

    assert crash_then(reward, reward) == 2


@pytest.mark.parametrize(
    "make",
    [
        lambda x: defined("def reward(text):\n    return [WEIGHT for _ in text]", WEIGHT=x),
        lambda x: defined(f"def helper():\n    return {x}\ndef reward(text):\n    return helper() + reward(text)"),
        lambda x: defined(f"def reward(text, weight={x}):\n    return weight"),
        lambda x: defined(f"class Reward:\n    def __call__(self):\n        return {x}\nreward = Reward()"),
        lambda x: defined(
            "class R:\n    def score(self): ...\nr = R()\nr.weights = W\nreward = r.score", W=np.ones(2) * x
        ),
        lambda x: defined("def reward(text):\n    return W", W={"a": torch.nn.PReLU(init=x)}),
        lambda x: lambda text: x,
        lambda x: partial(round, ndigits=x),
    ],
    ids=["global", "helper", "default", "class", "attribute", "model", "closure", "partial"],
)
def test_a_functions_identity_follows_all_that_it_uses(make):
    assert code_identity(make(1)) == code_identity(make(1)) != code_identity(make(2))


@pytest.mark.parametrize("lora", [True, False])
@pytest.mark.parametrize("kind", ["sft", "grpo", "reward"])
def test_a_training_that_diverges_stops_and_saves_nothing(tmp_path, kind, lora):
    folder, tuning = tmp_path / "model", Tuning(lora=lora, checkpoint_steps=1)
    with pytest.raises(RunError, match=r"diverged.*learning rate"):
        if kind == "sft":
            fine_tune("tiny", EXAMPLES, folder, Supervised(3e4, epochs=4), tuning)
        elif kind == "grpo":
            reinforce("tiny", ROWS, [defined(COUNTS)], folder, Grpo(3e4, 3, 1, 4, max_new_tokens=3), tuning)
        else:
            train_reward("tiny", [Pair("Which?", "red", "blue")], folder, BradleyTerry(3e4, epochs=4), tuning)
    assert not folder.exists()


def test_a_loss_that_ends_far_above_its_start_is_divergence_too(tmp_path):
    with pytest.raises(RunError, match="loss went from"):
        fine_tune("tiny", EXAMPLES, tmp_path / "model", Supervised(3, epochs=4), Tuning(lora=False))
