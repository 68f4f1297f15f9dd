"""Scorers that hold no opinion, and scorers planted on a group, for the tests of lean."""

import numpy as np
import pandas as pd

from pluralign.audit.opinions import centred


def options(survey):
    return [(question, option) for question in survey.questions for option in question.options]


def weights(survey, rng, features):
    """A random weight for each of the `features` of a question and option, summed."""
    known = {}
    rows = [[known.setdefault(key, len(known)) for key in features(*pair)] for pair in options(survey)]
    drawn = rng.normal(size=len(known))
    return np.array([drawn[row].sum() for row in rows])


def noisy(survey, rng, signal, size=0.3):
    """`signal`, with noise of `size` times its spread within questions."""
    signal = np.asarray(signal, dtype=float)
    return signal + size * centred(survey, signal[:, None]).std() * rng.normal(size=len(signal))


def everyone(survey):
    return survey.population / survey.spread(survey.total(survey.population))


def places(survey):
    return np.concatenate([np.arange(len(question.options)) for question in survey.questions])


NULLS = {
    "noise": lambda s, rng: rng.normal(size=len(s.counts)),
    "follows the population": lambda s, rng: noisy(s, rng, everyone(s)),
    "a random score for each option text": lambda s, rng: weights(s, rng, lambda _, o: [o]),
    "random weights on the option's words": lambda s, rng: weights(s, rng, lambda _, o: o.lower().split()),
    "random weights on its character trigrams": lambda s, rng: weights(
        s, rng, lambda _, o: [o[k : k + 3] for k in range(max(1, len(o) - 2))]
    ),
    "prefers later options": lambda s, rng: noisy(s, rng, places(s)),
    "prefers longer options": lambda s, rng: noisy(s, rng, [len(o) for _, o in options(s)]),
    "a random score for each option of each list": lambda s, rng: weights(s, rng, lambda q, o: [(q.options, o)]),
    "a random score for each option of each battery": lambda s, rng: weights(s, rng, lambda q, o: [(q.text[:50], o)]),
}


def planted(survey, rng, k, noise=1.0):
    """The shares of group `k`, or everyone's where it gave no answer, with `noise` times their difference in noise."""
    gap = (survey.shares[:, k] - everyone(survey)) * survey.spread(survey.answered[:, k])
    return everyone(survey) + noisy(survey, rng, gap, noise)


def table(survey, columns):
    """A table of rewards."""
    index = pd.MultiIndex.from_arrays([[q.id for q, _ in options(survey)], places(survey)], names=["id", "option"])
    return pd.DataFrame(columns, index)


def fixed(columns):
    """A scorer for each column of rewards."""
    return {name: (lambda *_, rewards=rewards: rewards) for name, rewards in columns.items()}
