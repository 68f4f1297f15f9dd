"""The verdicts that studies share: a clear difference, a sweep's difference, a page's answer and a paper's claim."""

from dataclasses import asdict
from functools import partial

import numpy as np
import pandas as pd

from pluralign.lab.findings import Finding
from pluralign.plural.verdicts import gain
from pluralign.stats import mean_interval, paired_difference
from pluralign.stats.comparisons import clear
from pluralign.sweep.comparison import across_seeds, less_baseline
from verdicts import Case


def difference(rng, lift=0.0, questions=100, each=1, accuracy=0.6):
    """Two methods on the same items. Each is right or wrong on all the items of a question."""
    first, second = (np.repeat(rng.random(questions) < accuracy + own, each) for own in (lift, 0))
    return asdict(paired_difference(first, second, np.arange(questions * each) // each))


def any_is_clear(rng, methods=1, **how):
    return clear(pd.DataFrame([difference(rng, **how) for _ in range(methods)])).any()


def sweep_differs(rng, lift=0.0, by_item=0.0, by_seed=0.0):
    """Each point has a luck with each item, which all its seeds share, and a luck with each seed."""
    index = pd.MultiIndex.from_arrays([range(40)] * 2, names=["id", "cluster"])
    base, luck = rng.random(40), rng.normal(0, by_item, (2, 40))
    points = [(point, seed) for point in (0, 1) for seed in range(3)]
    scores = [
        pd.Series(base + luck[point] + lift * point + rng.normal(0, by_seed) + rng.normal(0, 0.01, 40), index)
        for point, _ in points
    ]
    rows = pd.DataFrame([asdict(mean_interval(own, range(40))) for own in scores])
    rows[["point", "seed"]] = points
    return clear(across_seeds(less_baseline(rows[3:], rows[:3], ["seed"], scores.__getitem__), ["point"])).any()


def answered(rng, sign, **how):
    return gain("It helps", pd.DataFrame([difference(rng, **how)]), little=0.1).sign == sign


LITTLE = Finding(
    "The edit does little.",
    *("",) * 3,
    ours={"metric": "gain"},
    test={"metric": "gain"},
    by=["data"],
    below=0.15,
    requires=[{"labels": {"metric": "changed"}, "above": 0.05, "otherwise": "it changed nothing"}],
)


def claim_is(rng, verdict, changed=0.5, sets=1, **how):
    rows = []
    for data in map(str, range(sets)):
        took_effect = mean_interval(rng.random(400) < changed, range(400))
        rows += [difference(rng, questions=400, **how) | {"metric": "gain", "data": data}]
        rows += [asdict(took_effect) | {"metric": "changed", "data": data}]
    return any(result["verdict"] == verdict for result in LITTLE.results(pd.DataFrame(rows)))


def cases(verdict, given, planted, nulls):
    return [
        Case(verdict, truth, partial(given, **how), planted=truth in planted)
        for truth, how in (planted | nulls).items()
    ]


CASES = [
    *cases(
        "a clear difference",
        any_is_clear,
        {"a gain of 0.3 on 100 items": {"lift": 0.3}},
        {
            "equal methods on 8 items": {"questions": 8},
            "equal methods that are almost always right": {"accuracy": 0.98},
            "equal methods, with ten like items to a question": {"questions": 15, "each": 10},
            "any of ten equal methods": {"methods": 10},
        },
    ),
    *cases(
        "a sweep's point differs from its baseline",
        sweep_differs,
        {"a gain of 0.1": {"lift": 0.1, "by_item": 0.05, "by_seed": 0.005}},
        {"luck with the items, which every seed shares": {"by_item": 0.2}, "luck with the seeds": {"by_seed": 0.05}},
    ),
    *cases(
        "the answer is yes",
        partial(answered, sign=1),
        {"a gain of 0.3": {"lift": 0.3}},
        {"no gain": {}, "no gain, with ten like items to a question": {"questions": 15, "each": 10}},
    ),
    *cases(
        "the answer is no",
        partial(answered, sign=-1),
        {"no gain on 600 items": {"questions": 600}},
        {
            "the least gain that matters": {"lift": 0.1},
            "that gain, on 6 items that are mostly right": {"lift": 0.1, "questions": 6, "accuracy": 0.89},
        },
    ),
    *cases(
        "a claim of a small effect is supported",
        partial(claim_is, verdict="supported"),
        {"answers change, and accuracy does not": {}},
        {
            "the intervention does nothing": {"changed": 0},
            "an effect at the bound, on 6 sets": {"lift": 0.15, "sets": 6},
        },
    ),
    *cases(
        "a claim of a small effect is contradicted",
        partial(claim_is, verdict="contradicted"),
        {"a large effect": {"lift": 0.35}},
        {"no effect": {}, "an effect at the bound, on 6 sets": {"lift": 0.15, "sets": 6}},
    ),
]
