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
