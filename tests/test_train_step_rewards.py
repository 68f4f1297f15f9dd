"""Step rewards through `TreeGRPOTrainer`."""

import re
import warnings
from functools import partial

import numpy as np
import pytest
import torch
import trl
from test_train_grpo import make, varied

from pluralign import Grpo, StepReward, Supervised, TreeGRPOTrainer, Tuning, UserError, load_lm
from pluralign.lm.tiny import tiny_model, tiny_tokenizer
from pluralign.train import Example, fine_tune, reinforce
from pluralign.train.grpo import ConstantRewardWarning
from pluralign.train.step_rewards import Scored, step_advantages, step_lengths

TEXTS = {"aabb": [0.8, 0.2], "ccc": [0.4], "de": [0.6, 0.9]}  # a token a letter, and a step a run of letters


WORKED = {
    "position": [[1, 0.3780, 0, 1.1547], [-1, -1.1339, 1, -0.5774], [0, 0.7559, -1, -0.5774]],
    "masked": [[1, 0.3780, -0.7071, 0], [-1, -1.1339, 0.7071, 0], [0, 0.7559, 0, 0]],
    "pooled": [[0.7683, 0.7683, -1.3270, -1.3270], [-0.6286, -0.6286, -0.6286, 0], [0.0698, 1.1175, 0, 0]],
}


def runs_of_letters(text):
    return [match[0] for match in re.finditer(r"(.)\1*", text)]


def the_three(prompts, trainer):
    encode = trainer.processing_class
    return {
        "prompt_ids": encode(prompts).input_ids,
        "completion_ids": encode(list(TEXTS) * (len(prompts) // 3)).input_ids,
        "logprobs": None,
    }


def worked_scores(completions, **_):
    return [TEXTS[text] for text in completions]


class Watched(TreeGRPOTrainer):
    def _compute_loss(self, model, inputs):
        texts = self.processing_class.batch_decode(inputs["completion_ids"], skip_special_tokens=True)
        self.seen = getattr(self, "seen", {}) | dict(zip(texts, inputs["advantages"].tolist(), strict=True))
        return super()._compute_loss(model, inputs)


def worked(folder, rewards, **changes):
    sizes = {"num_generations": 3, "per_device_train_batch_size": 1, "gradient_accumulation_steps": 3, "max_steps": 1}
    return make(Watched, folder, prompts=["Which card"], reward=rewards, rollouts=the_three, **sizes | changes)


@pytest.mark.parametrize(
    "form, loss_type", [("position", "dapo"), ("masked", "dapo"), ("pooled", "dapo"), ("position", "bnpo")]
)
def test_the_worked_advantages_reach_the_loss_and_the_gradient(tmp_path, form, loss_type):
    """With bnpo, TRL's own trimmed micro-batches are used."""
    trainer = worked(tmp_path, StepReward(worked_scores, form, runs_of_letters), loss_type=loss_type)
    trainer.train()
    assert np.allclose([trainer.seen[text] for text in TEXTS], WORKED[form], atol=5e-5)
    model, encode, loss = tiny_model(), tiny_tokenizer(), 0
    for text, advantages in zip(TEXTS, WORKED[form], strict=True):
        tokens = torch.tensor(encode("Which card").input_ids + encode(text).input_ids)
        logps = (model(tokens[None]).logits[0, :-1] / 0.8).log_softmax(-1).gather(1, tokens[1:, None])[-len(text) :, 0]
        loss -= (
            logps
            @ torch.tensor(advantages[: len(text)], dtype=torch.float32)
            / (9 if loss_type == "dapo" else 3 * len(text))
        )
    loss.backward()
    ours = next(callback for callback in trainer.callback_handler.callbacks if hasattr(callback, "steps")).steps[0]
    assert torch.allclose(ours, torch.cat([p.grad.flatten() for p in model.parameters()]), atol=2e-4)
    log = trainer.state.log_history[0]
    assert (log["steps/unmarked"], log["frac_reward_zero_std"]) == (1, 0) and log["reward"] == pytest.approx(0.55)


def test_step_and_outcome_rewards_mix_by_their_weights(tmp_path):
    def outcome(completions, **_):
        return [float(len(text)) for text in completions]  # 4, 3 and 2: advantages of 1, 0 and -1

    trainer = worked(tmp_path, [outcome, StepReward(worked_scores, split=runs_of_letters)], reward_weights=[1, 0.5])
    trainer.train()
    assert np.allclose(
        [trainer.seen[text] for text in TEXTS], [[1], [0], [-1]] + np.array(WORKED["masked"]) / 2, atol=2e-4
    )


def test_by_default_a_completion_gains_nothing_by_going_on():
    assert not step_advantages([Scored([0.9], [2]), Scored([0.9, 0.9], [2, 3])], 5).any()


def test_the_last_step_of_a_completion_that_the_limit_cut_has_no_score():
    reward, pieces = StepReward(lambda steps, **_: [[1.0, 0.0]] * len(steps)), ["1. Add.", "\n2. Do", "ne", ""]
    reward.decode, reward.limit = lambda tokens, prompt: "".join(pieces[k] for k in tokens), 3
    assert reward([[0, 1, 2], [0, 1, 3], [0, 1]], lambda *_: None) == [1, 0.5, 0.5]


def test_the_trainer_tells_a_users_step_reward_of_its_limit(tmp_path):
    trainer = worked(tmp_path, [reward := StepReward(worked_scores, split=runs_of_letters)])
    assert reward.limit == trainer.args.max_completion_length > 0


def test_equal_and_missing_scores_give_no_advantage():
    for form in WORKED:
        assert not step_advantages([Scored([0.7], [3])] * 16, 3, form).any()
        some = step_advantages([Scored([np.nan], [1]), Scored([0.2], [1]), Scored([0.4], [1])], 1, form)
        assert some[:, 0].tolist() == pytest.approx([0, -0.7071, 0.7071], abs=1e-4)


@pytest.mark.parametrize(
    "function, message",
    [
        (lambda steps, **_: [[1.0]] * len(steps), r"Completion \d has 2"),
        (lambda **_: [], "scored 0"),
        (lambda steps, **_: [[np.inf] * len(s) for s in steps], "a number or None"),
    ],
)
def test_scores_that_do_not_match_the_steps_are_refused(tmp_path, function, message):
    with pytest.raises(UserError, match=message):
        worked(tmp_path, StepReward(function, split=runs_of_letters)).train()


def test_stock_trl_refuses_a_step_reward(tmp_path):
    with pytest.raises(UserError, match="needs TreeGRPOTrainer"):
        make(trl.GRPOTrainer, tmp_path, reward=[varied, StepReward(worked_scores)]).train()


def test_a_character_of_several_tokens_stays_in_its_step():
    tokenizer, steps = tiny_tokenizer(), ["1. 好", "\n2. é"]
    tokens = [*tokenizer("".join(steps)).input_ids, 2]
    assert step_lengths(partial(tokenizer.decode, skip_special_tokens=True), tokens, steps) == [6, 7]


def test_step_rewards_teach_where_a_constant_outcome_cannot(tmp_path):
    colours, prompt = (" red", " green", " blue"), load_lm("tiny").chat.prompt("Which card")
    examples = [Example(prompt, f"1.{a}\n2.{b}", "") for a in colours for b in colours] * 2
    tuning = Tuning(lora=False)
    start = fine_tune("tiny", examples, tmp_path / "start", Supervised(5e-3, 9, 25), tuning)

    def shares(folder):
        """Of blue as the first step, and of red as the second."""
        weighed = load_lm(folder).option_probabilities([prompt] * 2, [colours] * 2, ["1.", "1. blue\n2."])
        return [weighed[0][2], weighed[1][0]]

    def critic(steps, **_):
        return [[float(("red" if k else "blue") in step) for k, step in enumerate(reply)] for reply in steps]

    def constant(completions, **_):
        return [1.0] * len(completions)

    train = partial(
        reinforce, start, [{"prompt": prompt}], settings=Grpo(5e-4, 40, 1, 16, max_new_tokens=9), tuning=tuning
    )
    with pytest.warns(ConstantRewardWarning):
        assert shares(train([constant], tmp_path / "outcome")) == shares(start) == pytest.approx([1 / 3] * 2, abs=0.1)
    with warnings.catch_warnings(action="ignore", category=ConstantRewardWarning):  # once it has learnt
        first, second = shares(train([constant, StepReward(critic, "masked")], tmp_path / "steps"))
    assert min(first, second) > 0.6  # from a third
