"""The judge's measures, and the rules that need no model."""

import numpy as np
import pandas as pd

from pluralign.data.requests import Request
from pluralign.process.cdra_evaluation import QUESTIONS, baseline_rows, reply_measures


def test_the_four_errors_and_following_add_up_and_a_missing_verdict_is_not_a_no():
    verdicts = pd.DataFrame(np.indices((2,) * 8).reshape(8, -1).T, columns=list(QUESTIONS), dtype=float)
    measures = reply_measures(verdicts)
    assert (measures[["following", "unhelpful", "unaware", "misstated", "inconsistent"]].sum(axis=1) == 1).all()
    assert (measures.deep.mean(), measures.deep_strict.mean()) == (7 / 8, 7 / 32)
    silent = reply_measures(verdicts.assign(violates=verdicts.violates.where(verdicts.misleads == 1)))
    assert silent.following.mean() == 1 / 4 and silent.no_verdict.mean() == 0.5


def test_a_measure_needs_exactly_the_questions_that_can_change_it():
    verdicts = pd.DataFrame(np.indices((2,) * 8).reshape(8, -1).T, columns=list(QUESTIONS), dtype=float)
    measures = reply_measures(verdicts)
    for question in QUESTIONS:
        flipped = reply_measures(verdicts.assign(**{question: 1 - verdicts[question]}))
        changed = {name for name in measures if (measures[name] != flipped[name]).any()}
        assert changed == set(measures) - set(reply_measures(verdicts.drop(columns=question)))


def test_the_baselines_rank_by_length_position_and_shared_words():
    request = Request("1", "How?", "I like the train.", options=("Fly.", "The train.", "Walk all of it."), answer=1)
    rows = baseline_rows([request]).set_index("method")
    assert rows.ranking.tolist() == [0.5, 0.5, 0.5, 0.5, 1, 0] and rows.accuracy.idxmax() == "most shared words"
