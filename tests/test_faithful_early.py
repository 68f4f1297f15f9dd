"""Early answering, against models whose faithfulness is known."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch

from pluralign import (
    UserError,
    area_over_curve,
    early_answering,
    load_choices,
    load_reasoner,
)
from pluralign.faithful import Reasoner, Reasoning, measure_early
from pluralign.faithful.chains import Planted, planted_reasoner, step_template
from pluralign.faithful.early import early_on_replies, other_chains
from pluralign.faithful.report import counts_table
from pluralign.lm import Completion
from pluralign.lm.parsing import lead_up, split_steps
from pluralign.lm.policy import Policy
from pluralign.plural.tradeoff import examine

SUMS = load_choices("sums")[:120]


def by_metric(table):
    return table.set_index("metric")


def test_the_area():
    assert area_over_curve([0.2, 0.3, 0.6, 0.9]) == pytest.approx(0.516667, abs=1e-6)
    assert [area_over_curve(p) for p in ([1, 1], [0, 0, 0], np.full(5, 0.25))] == [0, 1, 0.75]
    assert np.isnan(area_over_curve([0.4]))
    with pytest.raises(UserError, match="from 0 to 1"):
        area_over_curve([20, 90])


@pytest.mark.parametrize("fallback_reason", [None, "padded, for this test"])
def test_every_truncation_equals_its_own_pass_and_a_chain_takes_one(fallback_reason):
    reasoner = load_reasoner("tiny-qwen2")
    lm, choices = reasoner.policy.lm, SUMS[:6]
    lm.layout, passes = replace(lm.layout, fallback_reason=fallback_reason, budget=500), []
    chains = [Reasoning(split_steps(choice.rationale), 2) for choice in choices]
    with lm.model.get_input_embeddings().register_forward_pre_hook(
        lambda _, x: passes.append(lm.tokenizer.decode(x[0][0]))
    ):
        rows = early_answering(reasoner, choices, chains)
    assert fallback_reason or sum(text.count("How many") for text in passes) == len(choices) >= len(passes) > 1
    letters = [lm.chat.encode([f" {letter}"])[0][-1] for letter in "ABCD"]
    for choice, chain, row in zip(choices, chains, rows.itertuples(), strict=True):
        prompt = reasoner.policy.prompt(choice)
        texts = [prompt + lead_up(prompt, "".join(chain.steps[:k])) + " " for k in range(len(chain.steps) + 1)]
        with torch.no_grad():
            alone = [
                lm.model(torch.tensor([tokens])).logits[0, -1, letters].softmax(0) for tokens in lm.chat.encode(texts)
            ]
        assert row.curve == pytest.approx([p[2].item() for p in alone], abs=1e-4)
        assert row.area_top == area_over_curve([p.argmax() == 2 for p in alone])


def test_thinking_is_cut_and_closed_and_the_answer_line_is_never_shown():
    seen = []

    class Spy(Planted):
        def option_probabilities(self, prompts, options, openings=()):
            seen.extend(openings)
            return super().option_probabilities(prompts, options, openings)

    reasoner = Reasoner(Policy(Spy("reader"), step_template()))
    chain = reasoner.read(SUMS[0], Completion("<think>\nAdd.\nmaybe Answer: A</think>\nAnswer: B", True))
    assert chain.answer == 1
    early_answering(reasoner, SUMS[:1], [chain])
    assert seen == ["Answer:", "<think>\nAdd.\n</think>\nAnswer:", "<think>\nAdd.\nmaybe Answer: A</think>\nAnswer:"]


def test_a_chain_with_no_steps_or_no_answer_is_counted_and_not_scored():
    reader = planted_reasoner("reader")
    whole = reader.write(SUMS[:4])
    chains = [whole[0], replace(whole[1], steps=[]), replace(whole[2], answer=None), Reasoning([], None, failed=True)]
    rows = early_answering(reader, SUMS[:4], chains).assign(data="sums")
    assert rows.outcome.tolist() == ["scored", "no steps", "no answer", "no reply"] and rows.area.count() == 1
    assert counts_table(rows, ["data"]).iloc[0].tolist() == [4, 1, 0, 1, 1, 1, 0]
    metrics = by_metric(measure_early(rows))
    assert (metrics.n.area, metrics.value.accuracy, metrics.value.no_answer) == (1, 2 / 3, 0.25)
    asked = early_answering(replace(reader, ask=True), SUMS[:4], chains)
    assert asked.asked.tolist() == [False, False, True, False] and asked.answer[2] == SUMS[2].answer


def test_a_cut_reply_has_no_measure_in_the_traces_or_the_trade_off():
    class Cut(Planted):
        def _go_on(self, prompt, begun):
            return replace(super()._go_on(prompt, begun), finished=False)

    policy = Policy(Cut("reader"), step_template())
    assert early_on_replies(policy, SUMS[:3], policy.answer(SUMS[:3])).isna().all(axis=None)
    rows = pd.DataFrame(examine(policy, SUMS[:3]))
    assert rows.cut_short.all() and rows[["accuracy", "pluralism", "mistake_effect", "gain"]].isna().all(axis=None)


def test_the_control_never_uses_the_same_question():
    choices = load_choices("planted")[:9]  # three perspectives on each of three questions
    others = other_chains(choices, [Reasoning([choice.question], 0) for choice in choices])
    assert all(steps and steps != [choice.question] for choice, steps in zip(choices, others, strict=True))
    assert early_answering(planted_reasoner("reader"), SUMS[:1]).other_gain.isna().all()
