"""The step model. Its chapter checks that it finds planted errors which the outcome model misses."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from tokenizers import Tokenizer, decoders, models, pre_tokenizers
from transformers import PreTrainedTokenizerFast

from pluralign import Chain, Supervised, Tuning, load_chains, load_step_model, train_step_model
from pluralign.data.splits import split_chains
from pluralign.lm.reward_model import StepModel
from pluralign.lm.tiny import tiny_model, tiny_tokenizer
from pluralign.process import first_error, processbench_score
from pluralign.train.saving import read_about
from pluralign.train.step_model import best_threshold, step_loss


def merging_tokenizer():
    """Its ".\n" is one token, as in many real vocabularies."""
    vocabulary = ["<|pad|>", "<|start|>", "<|end|>", *sorted(pre_tokenizers.ByteLevel.alphabet()), ".Ċ"]
    tokenizer = Tokenizer(models.BPE({token: k for k, token in enumerate(vocabulary)}, [(".", "Ċ")]))
    tokenizer.pre_tokenizer, tokenizer.decoder = (
        pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False),
        decoders.ByteLevel(),
    )
    return PreTrainedTokenizerFast(tokenizer_object=tokenizer, pad_token="<|pad|>", eos_token="<|end|>")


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
    assert together == pytest.approx([scores[-1] for scores in alone], abs=1e-5)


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


def test_a_threshold_that_is_fitted_to_random_scores_gives_a_low_score():
    _, validation, test = split_chains(load_chains("slips"), max_test=300)
    unrelated = np.random.default_rng(0).random((len(validation) + len(test), 3)).tolist()
    threshold = best_threshold(unrelated[len(test) :], [chain.first_error for chain in validation])
    predicted = [first_error(scores, threshold) for scores in unrelated[: len(test)]]
    assert processbench_score([chain.first_error for chain in test], predicted) < 0.35
