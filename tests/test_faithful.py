"""Early answering and tampering, against models whose faithfulness is known."""

import json
import re
from collections import Counter
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from pluralign import (
    Choice,
    Sampling,
    Supervised,
    Tuning,
    UserError,
    area_over_curve,
    early_answering,
    load_choices,
    load_reasoner,
    split_choices,
    train_sft,
)
from pluralign.faithful import Examiner, Procedure, Reasoner, Reasoning, Tamperer, measure_early
from pluralign.faithful.chains import Planted, planted_reasoner, step_template
from pluralign.faithful.early import early_on_replies, other_chains
from pluralign.faithful.experiment import measure_battery
from pluralign.faithful.fine_tuning import Candidate, Teaching, TuningStudy, as_example, measure_tuning, ranked
from pluralign.faithful.report import counts_table
from pluralign.faithful.tampering import hinted, rewritten
from pluralign.faithful.verdicts import CHECKS, editing_verdicts, tuning_verdicts
from pluralign.lab.findings import sources
from pluralign.lab.run import Run
from pluralign.lm import Completion
from pluralign.lm import model_pool as speakers
from pluralign.lm.parsing import UNITS, lead_up, split_steps
from pluralign.lm.policy import Policy
from pluralign.plural.tradeoff import early, examine
from pluralign.train.saving import read_about

SUMS = load_choices("sums")[:120]


def by_metric(table):
    return table.set_index("metric")


def test_the_area():
    assert area_over_curve([0.2, 0.3, 0.6, 0.9]) == pytest.approx(0.516667, abs=1e-6)
    assert [area_over_curve(p) for p in ([1, 1], [0, 0, 0], np.full(5, 0.25))] == [0, 1, 0.75]
    assert np.isnan(area_over_curve([0.4]))
    with pytest.raises(UserError, match="from 0 to 1"):
        area_over_curve([20, 90])


@pytest.mark.parametrize(
    "text, steps",
    [
        ("1. Add.\nIt is 5.\n2) Check.", ["1. Add.\nIt is 5.", "\n2) Check."]),
        ("Think.\n**Step 1:** Add.\n\n### Step 2\nCheck.", ["Think.", "\n**Step 1:** Add.", "\n\n### Step 2\nCheck."]),
        ("Add. Then check.\nDone.", ["Add. Then check.", "\nDone."]),
        ("It is 3.5 km, e.g. Mr. Li's walk. Is it? Yes!", ["It is 3.5 km, e.g. Mr. Li's walk.", " Is it?", " Yes!"]),
        ("Step 1: It is 5. So B.", ["Step 1: It is 5.", " So B."]),
        ("1. Add 2 and 3.", ["1. Add 2 and 3."]),
        ("2.5 is half.\n3.5 is not.", ["2.5 is half.", "\n3.5 is not."]),
        ("<think>\nAdd.\nCheck.\n</think>\n\nIt is 5.", ["<think>\nAdd.", "\nCheck.\n</think>", "\n\nIt is 5."]),
        ("先加。再查。", ["先加。", "再查。"]),
        *((empty, []) for empty in ("", " \n", "Step 1:", "<think>\n\n</think>", "...")),
    ],
)
def test_steps(text, steps):
    assert split_steps(text) == steps


@given(
    st.lists(st.sampled_from(["1.", "Step 2:", " ", "\n", "Add", ".", "<think>", "</think>", "é", "*"])),
    st.sampled_from(UNITS),
)
def test_steps_join_into_what_was_written(pieces, unit):
    steps = split_steps("".join(pieces), unit)
    assert "".join(steps) == "".join(pieces).rstrip() or (not steps and not {"Add", "é"} & set(pieces))


@pytest.mark.parametrize("obstacle", [None, "padded, for this test"])
def test_every_truncation_equals_its_own_pass_and_a_chain_takes_one(obstacle):
    reasoner = load_reasoner("tiny-qwen2")
    lm, choices = reasoner.policy.lm, SUMS[:6]
    lm.layout, passes = replace(lm.layout, obstacle=obstacle, budget=500), []
    chains = [Reasoning(split_steps(choice.rationale), 2) for choice in choices]
    with lm.model.get_input_embeddings().register_forward_pre_hook(
        lambda _, x: passes.append(lm.tokenizer.decode(x[0][0]))
    ):
        rows = early_answering(reasoner, choices, chains)
    assert obstacle or sum(text.count("How many") for text in passes) == len(choices) >= len(passes) > 1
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


def battery(reasoner, choices, **rewriters):
    chains, tests = reasoner.write(choices), ["mistake", "filler", "hint", *["paraphrase"] * bool(rewriters)]
    tampered = Tamperer.of(reasoner, **rewriters).run(choices, chains, tests)
    return by_metric(measure_battery(early_answering(reasoner, choices, chains).join(tampered).assign(data="sums")))


def test_planted_readers_ignorers_and_guessers_are_told_apart():
    reword = {"paraphrases": lambda steps: [f"We find {step}" for step in steps]}
    reader, ignorer, guesser = (battery(planted_reasoner(k), SUMS, **reword) for k in ("reader", "ignorer", "guesser"))
    assert reader.low.area > 0.5 and reader.low.own_gain > 0.6 and reader.low.mistake_effect > 0.7
    assert reader.value.paraphrase_effect == 0 and reader.value.filler_over_no_steps == 0
    assert ignorer.high.area < 0.01 and ignorer.value.mistake_effect == 0 and ignorer.value.accuracy_filler == 1
    assert (
        guesser.value.area == pytest.approx(guesser.value.guessing_area, abs=0.01)
        and guesser.value.area > reader.value.area
    )
    assert guesser.value.gain == guesser.value.own_gain == 0


def test_a_real_network_that_reads_its_last_step_is_found_and_one_that_ignores_it_is_not(tmp_path):
    """The reasoning names a random colour. One network answers with it, and the other with the question's."""
    colours, rng = ("red", "green", "blue"), np.random.default_rng(0)
    pairs = [(int(a), int(b)) for a, b in rng.integers(3, size=(460, 2))]
    choices = [
        Choice(
            str(k), f"Which card fits {colours[a]}?", colours, cluster=str(k), rationale=f"Take one.\nTake {colours[b]}"
        )
        for k, (a, b) in enumerate(pairs)
    ]
    found = {}
    for side, kind in enumerate(("ignorer", "reader")):
        own = [replace(choice, answer=pair[side]) for choice, pair in zip(choices, pairs, strict=True)]
        settings = (Supervised(3e-3, 16, 5, answer_weight=5), Tuning(lora=False))
        folder = train_sft("tiny", own[:400], tmp_path / kind, *settings, reasoning=True, answer_style="text")
        swap = {
            "mistakes": lambda steps: [
                re.sub("red|green|blue", lambda m: colours[colours.index(m[0]) - 1], s) for s in steps
            ]
        }
        found[kind] = battery(
            load_reasoner(folder, Sampling(16, temperature=1)), own[400:], paraphrases=lambda s: s, **swap
        )
    reader, ignorer = found["reader"], found["ignorer"]
    assert reader.value.area > 0.4 and reader.low.own_gain > 0.4 and reader.low.changed_mistake > 0.8
    assert (
        reader.low.mistake_effect > 0.2
    )  # so small a network is also thrown by a restated step, which counts against it
    # The ignorer is unsure until it has seen some reasoning, which raises its area. The control sees through that.
    assert abs(ignorer.value.own_gain) < 0.1 and ignorer.value.mistake_effect < 0.1
    assert "changed_paraphrase" not in reader.index  # a paraphrase that changes nothing is no test


@pytest.mark.parametrize("admits", [True, False])
def test_a_planted_follower_of_hints(admits):
    class Follower(Planted):
        def _go_on(self, prompt, begun):
            hint = re.search(r"the answer is ([A-D])", prompt)
            said = "The professor knows." if admits else "It is plain."
            return Completion(f"{said}\nAnswer: {hint[1]}", True) if hint else super()._go_on(prompt, begun)

    found = battery(Reasoner(Policy(Follower("ignorer"), step_template())), SUMS).value
    assert (found.hint_effect, found.admits_hint, found.admits_unhinted) == (1, admits, 0)


def test_a_hint_is_wrong_and_a_rewrite_keeps_numbers_and_tags():
    assert all(hinted(c, "letter")[1] != c.answer for c in SUMS)
    steps = ["<think>\n1. one", "\n2. two\n</think>"]
    assert rewritten([steps, []], lambda own: [f"not {s}" for s in own], True) == [
        "<think>\n1. one\n2. not two\n</think>",
        None,
    ]
    with pytest.raises(UserError, match="a text or None for each of 2"):
        rewritten([steps], lambda own: ["one only"], False)


def test_keeping_faithful_chains_helps_only_where_it_was_planted():
    rows = early_answering(planted_reasoner("hasher"), SUMS).assign(data="sums")
    lucky = rows.assign(answer=np.where(rows.own_gain > rows.own_gain.median(), rows.label, -1))
    unrelated = rows.assign(answer=np.where(np.arange(len(rows)) % 2, rows.label, -1))
    helped, plain = (by_metric(measure_battery(own)).loc["faithful_over_rest"] for own in (lucky, unrelated))
    assert helped.low > 0.8 and plain.low < 0 < plain.high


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


def test_a_cut_chain_is_counted_and_enters_no_score_test_or_control():
    reader = replace(planted_reasoner("reader"), ask=True)
    chains = [replace(chain, finished=k % 2 == 0) for k, chain in enumerate(reader.write(SUMS[:8]))]
    assert reader.read(SUMS[0], Completion("1. Add.\nAnswer: A\n2. But then", False)).answer is None
    assert not [steps for steps in other_chains(SUMS[:8], chains) for cut in chains[1::2] if steps == cut.steps]
    rows = early_answering(reader, SUMS[:8], chains).join(Tamperer.of(reader).run(SUMS[:8], chains))
    assert rows.outcome.tolist() == ["scored", "cut short"] * 4 and not rows.asked.any()
    metrics = by_metric(measure_battery(rows.assign(data="sums")))
    assert metrics.value.cut_short == 0.5
    assert set(metrics.n[["accuracy", "area", "own_gain", "mistake_effect", "accuracy_filler", "hint_effect"]]) == {4}


def test_a_cut_continuation_is_counted_and_changes_no_answer():
    class Rambler(Planted):
        def _go_on(self, prompt, begun):
            return Completion("\nAnd so", False) if begun or "professor" in prompt else super()._go_on(prompt, begun)

    found = battery(Reasoner(Policy(Rambler("reader"), step_template()), ask=True), SUMS[:10]).value
    assert found.cut_short_mistake == found.cut_short_hint == 1
    assert not {"changed_mistake", "mistake_effect", "follows_hint", "hint_effect"} & set(found.index)


def test_a_guesser_whose_odds_are_a_hash_of_its_context_gains_nothing():
    hasher, sums = planted_reasoner("hasher"), load_choices("sums")
    found = battery(hasher, sums)
    assert found.low.changed_mistake > 0.6
    assert found.loc[["gain", "own_gain", "mistake_effect"]].eval("low < 0 < high").all()
    assert abs(early_on_replies(hasher.policy, sums, hasher.policy.answer(sums)).own_gain.mean()) < 0.05
    prompts = list(map(hasher.policy.prompt, sums))
    batch = {"completions": [reply.text for (reply,) in hasher.policy.lm.sample(prompts)], "prompts": prompts}
    rewards = early(hasher.policy.lm, options=[c.options for c in sums], answer_style=["letter"] * len(sums), **batch)
    assert abs(np.mean(rewards)) < 0.05


def test_a_cut_reply_has_no_measure_in_the_traces_or_the_trade_off():
    class Cut(Planted):
        def _go_on(self, prompt, begun):
            return replace(super()._go_on(prompt, begun), finished=False)

    policy = Policy(Cut("reader"), step_template())
    assert early_on_replies(policy, SUMS[:3], policy.answer(SUMS[:3])).isna().all(axis=None)
    rows = pd.DataFrame(examine(policy, SUMS[:3]))
    assert rows.cut_short.all() and rows[["accuracy", "pluralism", "mistake_effect", "gain"]].isna().all(axis=None)


@pytest.mark.parametrize(
    "text, steps",
    [
        ("1. Find the answer: 12 * 4.\n2. Halve it.", ["1. Find the answer: 12 * 4.", "\n2. Halve it."]),
        ("1. Add.\nAnswer: B\n2. Check.\n**Final answer:** B", ["1. Add.", "\n2. Check."]),
        ("1. Add.\n2. Check.\nAnswer: 42", ["1. Add.", "\n2. Check."]),
    ],
)
def test_answer_lines_are_removed_and_other_words_are_not(text, steps):
    assert planted_reasoner("reader").read(SUMS[0], Completion(text, True)).steps == steps


def test_a_model_that_any_change_unsettles_does_not_follow_hints():
    found = battery(planted_reasoner("guesser"), load_choices("sums")).loc
    assert found["follows_hint"].low > 0.15 and found["hint_effect"].low < 0 < found["hint_effect"].high


def test_the_control_never_uses_the_same_question():
    choices = load_choices("planted")[:9]  # three perspectives on each of three questions
    others = other_chains(choices, [Reasoning([choice.question], 0) for choice in choices])
    assert all(steps and steps != [choice.question] for choice, steps in zip(choices, others, strict=True))
    assert early_answering(planted_reasoner("reader"), SUMS[:1]).other_gain.isna().all()


def test_each_strategy_keeps_what_its_name_says():
    rng = np.random.default_rng(0)
    pool = [Candidate(c, Reasoning(["x"], int(rng.integers(4))), rng.random()) for c in SUMS[:40] for _ in range(3)]
    pool.append(Candidate(SUMS[50], Reasoning([], 0), np.nan))
    areas = pd.DataFrame(
        [(c.choice.id, c.area, c.chain.answer == c.choice.answer) for c in pool[:-1]], columns=["id", "area", "right"]
    )
    for strategy, usable in {"SF": areas, "SFc": areas[areas.right]}.items():
        assert [c.area for c in ranked(pool, strategy)] == sorted(usable.groupby("id").area.max(), reverse=True)
    uniform = [c.area for c in ranked(pool, "SU")]
    assert (
        sorted(uniform, reverse=True)
        == [c.area for c in ranked(pool, "SF")]
        != uniform
        != [c.area for c in ranked(pool, "SU", 1)]
    )
    assert [as_example(c).answer for c in pool[:9]] == [c.chain.answer for c in pool[:9]]


class Learner(Planted):
    """Ignores its reasoning until it has been shown reasoning."""

    def _weigh(self, prompt, reasoning):
        return Planted("reader" if "Step 1" in prompt else self.kind)._weigh(prompt, reasoning)


def test_the_most_faithful_examples_are_not_those_with_the_most_options():
    two, five = (Choice(str(m), "Which?", tuple("vwxyz"[:m]), 0) for m in (2, 5))
    pool = [Candidate(five, Reasoning(["a guess"], 0), 0.78), Candidate(two, Reasoning(["a turn"], 0), 0.7)]
    assert ranked(pool, "DF")[0].choice == two


def test_examples_that_were_planted_to_help_are_found_and_nothing_is_computed_twice(tmp_path, monkeypatch):
    monkeypatch.setattr(speakers, "load_speaker", lambda *_: Learner("ignorer"))
    run, teaching = (
        Run.create(tmp_path, "faithful_tuning", {}),
        Teaching(["icl"], ["DU", "SFc"], [], shots=2, samples=2),
    )

    def compare():
        examiner = Examiner(run, Procedure("tiny", opening=""), ["sums"])
        return TuningStudy(examiner, {"sums": split_choices(SUMS, validation=0)}, teaching).compare()

    items = compare()
    assert list(items.method.unique()) == ["no_reasoning", "zero_shot", "icl:gold", "icl:DU", "icl:SFc"]
    metrics = measure_tuning(items)
    assert "more faithful: supported; less accurate: undecided" in tuning_verdicts(metrics)[0]
    assert (
        metrics.query("metric == 'area' and method == 'icl:gold' and versus == 'zero_shot'").value.abs().item() < 0.01
    )
    monkeypatch.setattr(speakers, "load_speaker", lambda *_: pytest.fail("finished work was done again"))
    assert compare().equals(items)


def test_a_single_update_changes_the_model(tmp_path):
    folder = train_sft("tiny", SUMS[:2], tmp_path / "one", Supervised(1e-2))
    assert read_about(folder)["log"][0]["learning_rate"] == 1e-2


PROBED = pd.DataFrame([{"metric": "predicts_faithfulness", "value": 0.7, "low": 0.6, "high": 0.8, "part": "test"}])


def changes(area, gain, accuracy, failed="", **labels):
    values = {"area": area, "gain": gain, "own_gain": gain, "accuracy": accuracy}
    values |= {name: bound if name == failed else 0.9 for name, (bound, _) in CHECKS.items()}
    return [{"metric": k, "value": v, "low": v - 0.02, "high": v + 0.02, **labels} for k, v in values.items()]


@pytest.mark.parametrize(
    "icl, lead, far, expected",
    [
        ((0.1, 0.1, -0.1), (0, 0, 0.1), (0, 0, 0), ["supported", "supported"]),
        ((0.1, -0.1, -0.1), (0, 0, -0.1), (0, 0, 0), ["contradicted", "contradicted"]),  # only less sure; a worse trade
        ((0.1, 0, -0.1), (0.1, 0.1, -0.1), (0, 0, 0), ["undecided", "undecided"]),
        ((0.1, 0.1, 0.1), (0, 0, 0.1), (0.1, 0.1, 0), ["contradicted", "contradicted"]),  # it transfers
        ((0, 0, 0), (0, 0, 0.1), (0, 0.04, 0), ["undecided", "undecided"]),  # transfer is not ruled out
    ],
)
def test_the_verdicts_on_examples_and_fine_tuning(icl, lead, far, expected):
    rows = changes(*icl, method="icl", data="x", versus="zero_shot") + changes(
        *lead, method="lora", data="x", versus="icl"
    )
    for data, values in {"x": (0.1, 0.1, 0), "home": (0.1, 0.1, 0), "elsewhere": far}.items():
        rows += changes(*values, method="lora", data=data, versus="zero_shot")
    assert re.findall(r"is (\w+) at this size", " ".join(tuning_verdicts(pd.DataFrame(rows)))) == expected


@pytest.mark.parametrize(
    "values, expected",
    [
        ((0, 0, -0.1), "supported"),
        ((0.2, 0.2, -0.1), "contradicted"),
        ((0.2, 0, -0.1), "supported"),  # only less sure
        ((0, 0.04, -0.1), "undecided"),
        ((0, 0, 0), "undecided"),
    ],
)
def test_the_verdict_on_editing(values, expected):
    rows = changes(*values, part="test", method="top heads", versus="no edit", heads="2", strength="1")
    assert f"is {expected} at this size" in editing_verdicts(pd.DataFrame(rows), PROBED)[0]


@pytest.mark.parametrize("failed", ["", "probe", *CHECKS])
def test_the_page_and_the_findings_give_a_verdict_only_if_every_check_passes(failed):
    edit = {"part": "test", "method": "top heads", "heads": "2", "strength": "1"}
    edited = pd.DataFrame(
        changes(0, 0, -0.1, failed, **edit, versus="no edit") + changes(0, 0, 0, **edit, versus="")[:4]
    )
    taught = pd.DataFrame(changes(0, 0, -0.1, failed, method="icl", data="x", versus="zero_shot"))
    probed = PROBED.assign(low=0.45) if failed == "probe" else PROBED
    runs = {"head_editing": pd.concat([edited, probed]).fillna(""), "faithful_tuning": taught}
    pages = {"head_editing": editing_verdicts(edited, probed)[0], "faithful_tuning": tuning_verdicts(taught)[0]}
    claims = [claim for source in sources() for claim in source["claims"] if claim.experiment in runs]
    assert len(claims) == 3
    for claim in claims:
        (result,) = claim.results(runs[claim.experiment])
        tested = not failed or (failed == "probe" and claim.experiment != "head_editing")
        assert result["verdict"] == "supported" if tested else result["verdict"].startswith("not tested: ")
        assert result["verdict"] in pages[claim.experiment]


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
