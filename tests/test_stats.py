import numpy as np
import pytest
from sklearn.metrics import balanced_accuracy_score, f1_score

from pluralign import UserError
from pluralign.stats import classification_measures, mean_interval, paired_difference


def test_intervals_cover_the_truth_when_items_are_clustered():
    rng, clusters, covered, naive = np.random.default_rng(0), np.arange(600) // 10, [], []
    for _ in range(200):
        right = rng.random(600) < rng.beta(0.6, 0.4, 60)[clusters]
        for hits, units in ((covered, clusters), (naive, np.arange(600))):
            estimate = mean_interval(right, units)
            hits.append(estimate.low <= 0.6 <= estimate.high)
    assert 0.9 <= np.mean(covered) <= 0.99 and np.mean(naive) < 0.75


def test_measures_equal_scikit_learns_and_no_answer_is_wrong():
    rng = np.random.default_rng(0)
    truth, predicted = rng.choice(3, 300, p=[0.6, 0.3, 0.1]), rng.integers(-1, 4, 300)
    ours = classification_measures(truth, predicted, np.arange(300) // 3)
    with pytest.warns(UserWarning, match="classes not in y_true"):
        assert ours["balanced_accuracy"].value == pytest.approx(balanced_accuracy_score(truth, predicted))
    assert ours["macro_f1"].value == pytest.approx(f1_score(truth, predicted, labels=range(4), average="macro"))
    assert all(estimate.low < estimate.value < estimate.high for estimate in ours.values())


def test_a_perfect_score_on_few_questions_has_a_wide_interval():
    estimate = mean_interval([True] * 30, np.arange(30) // 10)
    assert estimate.low < 0.5 and estimate.high == pytest.approx(1)


def test_one_cluster_has_no_interval():
    assert np.isnan(mean_interval([0.0, 1.0], ["a", "a"]).low)


def test_unpaired_or_missing_values_are_refused():
    with pytest.raises(UserError, match="same items"):
        paired_difference([1, 0], [1], [0, 1])
    with pytest.raises(UserError, match="missing"):
        mean_interval([1.0, np.nan], [0, 1])


@pytest.mark.parametrize("kind", [bool, float])
def test_a_perfect_score_has_an_interval_whatever_its_type_or_measure(kind):
    estimate = mean_interval(np.ones(20, dtype=kind), np.arange(20))
    assert (estimate.low, estimate.high) == pytest.approx((0.025 ** (1 / 20), 1), abs=0.005)
    truth = np.arange(20) % 2
    assert all(own.low < 0.85 for own in classification_measures(truth, truth, np.arange(20)).values())


@pytest.mark.parametrize("items", [4, 20, 1000])
def test_four_discordant_items_are_no_clear_difference(items):
    wins = np.arange(items) < 4
    assert paired_difference(wins, np.zeros(items), np.arange(items)).low < 0
    assert paired_difference(np.zeros(items), wins, np.arange(items)).high > 0


def test_two_methods_that_agree_on_ten_items_may_still_differ():
    estimate = paired_difference(np.ones(10), np.ones(10), np.arange(10))
    assert estimate.low < -0.25 and estimate.high > 0.25


@pytest.mark.parametrize("n", [3, 8, 30])
@pytest.mark.parametrize("kind", ["rare", "normal", "gap", "rare gap"])
def test_intervals_cover_the_truth_at_the_edges_and_for_few_items(kind, n):
    rng, items = np.random.default_rng(0), np.arange(n)
    truth, estimate = {
        "rare": (0.95, lambda: mean_interval(rng.random(n) < 0.95, items)),
        "normal": (3, lambda: mean_interval(rng.normal(3, 1, n), items)),
        "gap": (0, lambda: paired_difference(rng.normal(size=n), rng.normal(size=n), items)),
        "rare gap": (0.05, lambda: paired_difference(rng.random(n) < 0.95, rng.random(n) < 0.9, items)),
    }[kind]
    misses = sum(not own.low <= truth <= own.high for own in (estimate() for _ in range(200)))
    assert misses <= 15
