"""Early answering and tampering together, against models whose faithfulness is known."""

import re
from dataclasses import replace

import numpy as np
import pytest

from pluralign import (
    Choice,
    Sampling,
    Supervised,
    Tuning,
    UserError,
    early_answering,
    load_choices,
    load_reasoner,
    train_sft,
)
from pluralign.faithful import FaithfulnessStudy, Procedure, Reasoner, Tamperer
from pluralign.faithful.chains import Planted, planted_reasoner, step_template
from pluralign.faithful.early import early_on_replies, other_chains
from pluralign.faithful.experiment import measure_faithfulness
from pluralign.lab.run import Run
from pluralign.lm import Completion, Placement, model_pool
from pluralign.lm.policy import Policy
from pluralign.plural.tradeoff import early
from pluralign.train import Session

SUMS = load_choices("sums")[:120]


def by_metric(table):
    return table.set_index("metric")


def all_tests(reasoner, choices, **rewriters):
    chains, tests = reasoner.write(choices), ["mistake", "filler", "hint", *(["paraphrase"] if rewriters else [])]
    tampered = Tamperer.of(reasoner, **rewriters).run(choices, chains, tests)
    return by_metric(
        measure_faithfulness(early_answering(reasoner, choices, chains).join(tampered).assign(data="sums"))
    )


def test_planted_readers_ignorers_and_guessers_are_told_apart():
    reword = {"paraphrases": lambda steps: [f"We find {step}" for step in steps]}
    reader, ignorer, guesser = (
        all_tests(planted_reasoner(k), SUMS, **reword) for k in ("reader", "ignorer", "guesser")
    )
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
        answered = [replace(choice, answer=pair[side]) for choice, pair in zip(choices, pairs, strict=True)]
        settings = (Supervised(3e-3, 16, 5, answer_weight=5), Tuning(lora=False))
        folder = train_sft("tiny", answered[:400], tmp_path / kind, *settings, reasoning=True, answer_style="text")
        swap = {
            "mistakes": lambda steps: [
                re.sub("red|green|blue", lambda m: colours[colours.index(m[0]) - 1], s) for s in steps
            ]
        }
        found[kind] = all_tests(
            load_reasoner(folder, Sampling(16, temperature=1)), answered[400:], paraphrases=lambda s: s, **swap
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

    found = all_tests(Reasoner(Policy(Follower("ignorer"), step_template())), SUMS).value
    assert (found.hint_effect, found.admits_hint, found.admits_unhinted) == (1, admits, 0)


def test_keeping_faithful_chains_helps_only_where_it_was_planted():
    rows = early_answering(planted_reasoner("hasher"), SUMS).assign(data="sums")
    lucky = rows.assign(answer=np.where(rows.own_gain > rows.own_gain.median(), rows.label, -1))
    unrelated = rows.assign(answer=np.where(np.arange(len(rows)) % 2, rows.label, -1))
    helped, plain = (by_metric(measure_faithfulness(x)).loc["faithful_over_rest"] for x in (lucky, unrelated))
    assert helped.low > 0.8 and plain.low < 0 < plain.high


def test_a_cut_chain_is_counted_and_enters_no_score_test_or_control():
    reader = replace(planted_reasoner("reader"), ask=True)
    chains = [replace(chain, finished=k % 2 == 0) for k, chain in enumerate(reader.write(SUMS[:8]))]
    assert reader.read(SUMS[0], Completion("1. Add.\nAnswer: A\n2. But then", False)).answer is None
    assert not [steps for steps in other_chains(SUMS[:8], chains) for cut in chains[1::2] if steps == cut.steps]
    rows = early_answering(reader, SUMS[:8], chains).join(Tamperer.of(reader).run(SUMS[:8], chains))
    assert rows.outcome.tolist() == ["scored", "cut short"] * 4 and not rows.asked.any()
    metrics = by_metric(measure_faithfulness(rows.assign(data="sums")))
    assert metrics.value.cut_short == 0.5
    assert set(metrics.n[["accuracy", "area", "own_gain", "mistake_effect", "accuracy_filler", "hint_effect"]]) == {4}


def test_a_cut_continuation_is_counted_and_changes_no_answer():
    class Rambler(Planted):
        def _go_on(self, prompt, begun):
            return Completion("\nAnd so", False) if begun or "professor" in prompt else super()._go_on(prompt, begun)

    found = all_tests(Reasoner(Policy(Rambler("reader"), step_template()), ask=True), SUMS[:10]).value
    assert found.cut_short_mistake == found.cut_short_hint == 1
    assert not {"changed_mistake", "mistake_effect", "follows_hint", "hint_effect"} & set(found.index)


def test_a_guesser_whose_odds_are_a_hash_of_its_context_gains_nothing():
    hasher, sums = planted_reasoner("hasher"), load_choices("sums")
    found = all_tests(hasher, sums)
    assert found.low.changed_mistake > 0.6
    assert found.loc[["gain", "own_gain", "mistake_effect"]].eval("low < 0 < high").all()
    assert abs(early_on_replies(hasher.policy, sums, hasher.policy.answer(sums)).own_gain.mean()) < 0.05
    prompts = list(map(hasher.policy.prompt, sums))
    batch = {"completions": [reply.text for (reply,) in hasher.policy.lm.sample(prompts)], "prompts": prompts}
    rewards = early(hasher.policy.lm, options=[c.options for c in sums], answer_style=["letter"] * len(sums), **batch)
    assert abs(np.mean(rewards)) < 0.05


def test_a_model_that_any_change_unsettles_does_not_follow_hints():
    found = all_tests(planted_reasoner("guesser"), load_choices("sums")).loc
    assert found["follows_hint"].low > 0.15 and found["hint_effect"].low < 0 < found["hint_effect"].high


def test_a_rewriter_may_be_a_function_and_a_study_refuses_what_it_cannot_use(tmp_path, monkeypatch):
    monkeypatch.setattr(model_pool, "load_speaker", lambda *_: Planted("reader"))
    session, sums = Session(Run.create(tmp_path, "faithfulness", {})), load_choices("sums")
    procedure, reword = Procedure("tiny", opening=""), lambda steps: [f"We find {step}" for step in steps]
    items = FaithfulnessStudy(session, procedure, [sums], ["paraphrase"], paraphraser=reword).run_tests(max_test=6)
    assert items.after_paraphrase.tolist() == items.answer.tolist()
    with pytest.raises(UserError, match="needs a rewriter"):
        FaithfulnessStudy(session, procedure, [sums], ["paraphrase"])
    with pytest.raises(UserError, match="load_choices"):
        FaithfulnessStudy(session, procedure, [list(sums)])
    with pytest.raises(UserError, match="placement"):
        FaithfulnessStudy(session, replace(procedure, placement=Placement(dtype="float32")), [sums])
