"""Step rewards through `TreeGRPOTrainer`, and the step model."""

import re
import warnings
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import torch
import trl
from test_train_grpo import make, varied
from tokenizers import Tokenizer, decoders, models, pre_tokenizers
from transformers import PreTrainedTokenizerFast

from pluralign import (
    Chain,
    Grpo,
    StepReward,
    Supervised,
    TreeGRPOTrainer,
    Tuning,
    UserError,
    load_chains,
    load_lm,
    load_step_model,
    train_step_model,
)
from pluralign.data.splits import split_chains
from pluralign.lm.reward_model import StepModel
from pluralign.lm.tiny import tiny_model, tiny_tokenizer
from pluralign.process import first_error, processbench_score
from pluralign.train import Example, fine_tune, reinforce
from pluralign.train.grpo import ConstantRewardWarning
from pluralign.train.saving import read_about
from pluralign.train.step_model import best_threshold, step_loss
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
        [trainer.seen[text] for text in TEXTS], [[1], [0], [-1]] + np.array(WORKED["position"]) / 2, atol=2e-4
    )


def test_the_last_step_of_a_completion_that_the_limit_cut_has_no_score():
    reward, pieces = StepReward(lambda steps, **_: [[1.0, 0.0]] * len(steps)), ["1. Add.", "\n2. Do", "ne", ""]
    reward.decode, reward.limit = lambda tokens: "".join(pieces[k] for k in tokens), 3
    assert reward([[0, 1, 2], [0, 1, 3], [0, 1]], lambda *_: None) == [1, 0.5, 0.5]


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
        return [[float(("red" if k else "blue") in step) for k, step in enumerate(own)] for own in steps]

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


def merging_tokenizer():
    """Its ".\n" is one token, as in many real vocabularies."""
    vocabulary = ["<|pad|>", "<|start|>", "<|end|>", *sorted(pre_tokenizers.ByteLevel.alphabet()), ".Ċ"]
    own = Tokenizer(models.BPE({token: k for k, token in enumerate(vocabulary)}, [(".", "Ċ")]))
    own.pre_tokenizer, own.decoder = (
        pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False),
        decoders.ByteLevel(),
    )
    return PreTrainedTokenizerFast(tokenizer_object=own, pad_token="<|pad|>", eos_token="<|end|>")


@pytest.mark.parametrize("tokenizer", [tiny_tokenizer, merging_tokenizer])
def test_each_step_is_scored_once_at_its_own_last_token(tokenizer):
    model = StepModel(tiny_model(outputs=1), tokenizer())
    chain = Chain("Why?\n", ("It ends.", "Two\n\nlines.\nThree", "", "A <|end|> in it", "好", "Last."))
    texts = [model.tokenizer.decode(prefix.tokens) for prefix in model.prefixes(chain)]
    assert len(set(texts)) == 6 and all(
        text.rstrip().endswith(step[-4:]) for text, step in zip(texts, chain.steps, strict=True)
    )
    (together,) = model.score_chains([chain])
    alone = model.score_chains([replace(chain, steps=chain.steps[: k + 1]) for k in range(6)])
    assert together == pytest.approx([own[-1] for own in alone], abs=1e-5)


def test_the_loss_leaves_out_unlabelled_steps_and_takes_shares():
    model, chain = load_step_model("tiny-reward"), Chain("Sum", ("1+1=2", "2+1=4", "4+1=5"))
    (p,), prefixes = model.score_chains([chain]), model.prefixes(chain)
    loss = step_loss(model.model, [[(prefixes[0], 0.75), (prefixes[1], 0.0)], [(prefixes[2], 1.0)]], model.layout)
    first = -(0.75 * np.log(p[0]) + 0.25 * np.log(1 - p[0]) + np.log(1 - p[1])) / 2
    assert loss.item() == pytest.approx((first - np.log(p[2])) / 2, abs=1e-5)


@pytest.mark.parametrize("start", ["tiny", "tiny-encoder"])
def test_a_step_model_reloads_and_micro_batches_do_not_change_it(tmp_path, start):
    chains = [*load_chains("slips")[:15], Chain("Long", ("word " * 99,), (1,))]
    with pytest.warns(UserWarning, match="Left out 1 of 16"):
        folders = [
            train_step_model(
                start, chains, tmp_path / str(n), Supervised(1e-3, 6, 1.6, max_length=99), Tuning(micro_batch=n)
            )
            for n in (2, 6)
        ]
    torch.manual_seed(5)
    a, b = (load_step_model(folder).score_chains(chains[:3]) for folder in folders)
    assert np.allclose(a, b, atol=1e-3) and a == load_step_model(folders[0]).score_chains(chains[:3])
    logs = [[entry["grad_norm"] for entry in read_about(folder)["log"] if "grad_norm" in entry] for folder in folders]
    assert logs[0] == pytest.approx(logs[1], rel=1e-2)


def test_a_step_model_finds_planted_errors_that_cancel_and_the_outcome_model_does_not(tmp_path):
    train, validation, test = split_chains(load_chains("slips"), max_test=300)
    truth, lucky = [c.first_error for c in test], np.array([c.correct and c.first_error >= 0 for c in test])
    found = {}
    for outcome in (False, True):
        folder = train_step_model(
            "tiny",
            train,
            tmp_path / str(outcome),
            Supervised(2e-3, 16, 2),
            Tuning(lora=False, checkpoint_steps=999),
            outcome=outcome,
        )
        model = load_step_model(folder)
        flagged = [first_error(own, outcome=outcome) for own in model.score_chains(test)]
        found[outcome] = (
            processbench_score(truth, flagged),
            np.mean(np.array(flagged)[lucky] >= 0),
            np.mean([(k < 0) == c.correct for k, c in zip(flagged, test, strict=True)]),
        )
    assert found[False][0] >= 0.9 and found[False][1] >= 0.9
    assert found[True][1] <= 0.2 and found[True][2] >= 0.85  # it has learnt its own task, and that is not enough
    unrelated = np.random.default_rng(0).random((len(validation) + len(test), 3)).tolist()
    threshold = best_threshold(unrelated[len(test) :], [chain.first_error for chain in validation])
    assert processbench_score(truth, [first_error(own, threshold) for own in unrelated[: len(test)]]) < 0.35
