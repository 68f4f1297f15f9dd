from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scripted import ALL_WEIGHTS, GROUP, SHARES, Follower, planted_items

from pluralign import Choice, Grpo, Supervised, load_policy
from pluralign.data.load import load_shares
from pluralign.lm import Completion
from pluralign.lm.parsing import lead_up
from pluralign.lm.policy import Policy
from pluralign.plural import predict_shares, train_matching, train_soft
from pluralign.plural.distributional import distributional_answer, log_ratio, measure_distributional, option_worth
from pluralign.stats import jensen_shannon
from pluralign.steer.training import make_template

pytestmark = pytest.mark.filterwarnings("ignore::pluralign.train.grpo.ConstantRewardWarning")


@pytest.fixture(scope="module")
def undecided(tmp_path_factory):
    """A model that knows the format of an answer, and gives each option alike."""
    even, folder = [replace(GROUP[0], distribution=(1 / 3,) * 3)], tmp_path_factory.mktemp("models") / "even"
    return train_soft("tiny", even, folder, Supervised(3e-3, 3, 60), ALL_WEIGHTS, answer_style="text")


def shares_of(model):
    return predict_shares(load_policy(model), GROUP)[0]


def test_the_log_ratio_ends_on_the_distribution_and_the_share_alone_on_the_mode(tmp_path, undecided):
    assert jensen_shannon(shares_of(undecided), SHARES) > 0.25
    ratio, share = (
        shares_of(
            train_matching(
                undecided,
                GROUP,
                tmp_path / str(k),
                Grpo(3e-4, 40, 2, 16),
                ALL_WEIGHTS,
                answer_style="text",
                reward=reward,
            )
        )
        for k, reward in enumerate([log_ratio, option_worth])
    )
    assert jensen_shannon(ratio, SHARES) < 0.1 and share[0] > 0.95


def test_soft_labels_end_on_the_distribution(tmp_path, undecided):
    model = train_soft(undecided, GROUP, tmp_path / "m", Supervised(1e-3, 3, 40), ALL_WEIGHTS, answer_style="text")
    assert jensen_shannon(shares_of(model), SHARES) < 0.03


def test_the_log_ratio_averages_the_probability_over_a_groups_reasonings(lm):
    texts, labels = ["So. Answer: A", "Well then. Answer: B", "No idea."], [" A", " B", " C"]
    batch = {"prompts": ["Q\n"] * 3, "completions": texts, "opening": [""] * 3, "options": [list("xyz")] * 3}
    earned = log_ratio(lm, ["1"] * 3, [[1, 0, 0]] * 3, answer_style=["letter"] * 3, **batch)
    said = [lead_up("Q\n", text) for text in ("So.", "Well then.", "No idea.")]
    p = np.mean(lm.option_probabilities(["Q\n"] * 3, [labels] * 3, said), axis=0)
    each = np.log(np.array([0.99, 0, 0]) + 0.01 / 3) - np.log(p)
    assert earned[:2] == pytest.approx(each[:2]) and earned[2] < each.min()


def test_a_cut_reasoning_has_no_part_in_a_distribution(lm):
    model, choice = Follower(lm, True), Choice("1", "Go?", ("Yes", "No"))
    whole, cut = Completion("It is right.", True), Completion("It is", False)
    model.sample = lambda *_: [[whole, cut], [cut, cut]]
    mixed, none = predict_shares(Policy(model, make_template(True), votes=2), [choice, choice])
    assert mixed.tolist() == [0.9, 0.1]
    assert np.isnan(none).all()


def test_a_cut_rollout_has_no_answer_when_a_distribution_is_matched(tmp_path, undecided):
    seen = []

    def reward(completions, **_):
        seen.extend(completions)
        return list(range(len(completions)))

    grpo = Grpo(batches=1, prompts=1, max_new_tokens=3)
    train_matching(undecided, GROUP, tmp_path / "m", grpo, reasoning=True, answer_style="text", reward=reward)
    assert set(seen) == {""}


@pytest.mark.parametrize("js, js_swapped, word", [(0.1, 0.2, "Yes"), (0.1, 0.1, "No,"), (0.4, 0.5, "No,")])
def test_a_match_must_beat_the_uniform_distribution_and_use_the_group(run, js, js_swapped, word):
    items = planted_items(untrained={"js": 0.6}, soft={"js": js, "js_swapped": js_swapped}, uniform={"js": 0.3})
    metrics = measure_distributional(items.assign(wasserstein=np.nan, top_probability=0.5, unscored=0.0))
    assert distributional_answer(run, metrics)[0].startswith(word)


def test_the_population_of_shares_without_counts_is_the_other_groups(tmp_path):
    rows = {"a": [3, 1], "b": [0, 2], "c": [1, 1]}
    table = [{"question": "Q", "options": ["x", "y"], "perspective": k, "distribution": v} for k, v in rows.items()]
    pd.DataFrame(table).to_json(tmp_path / "mine.jsonl", orient="records", lines=True)
    shares = load_shares(str(tmp_path / "mine.jsonl"))
    assert shares.choices[0].distribution == (0.75, 0.25)
    assert shares.population[shares.choices[0].id] == pytest.approx([0.25, 0.75])
