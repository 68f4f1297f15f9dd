"""The verdicts of `process` and `critique`, on rule-made scorers, judges and policies."""

import re
from dataclasses import replace
from functools import partial
from types import SimpleNamespace

import numpy as np
import pandas as pd

from pluralign.data.chains import Chain
from pluralign.data.requests import Request
from pluralign.lab.findings import sources
from pluralign.process import choice_answer, critic_findings, critique_answer, error_answer, policy_findings
from pluralign.process.cdra_evaluation import (
    QUESTIONS,
    baseline_rows,
    check_judge,
    id_columns,
    known_pairs,
    persona_shifts,
    rank_options,
    trusted_questions,
    variants,
)
from pluralign.process.cdra_experiment import measure_critique
from pluralign.process.prm_experiment import SupervisionStudy, measure_errors
from pluralign.process.search import grade_choices, measure_choices, solution

from . import Case


def said(lines, pattern):
    return any(re.search(pattern, line) for line in lines)


def labelled_chains(rng, n):
    """Long chains go wrong more often, and mostly at their second step."""
    chains = []
    for k in range(n):
        steps = int(rng.integers(2, 7))
        first = min(int(rng.choice([0, 1, 1, 1, 2])), steps - 1) if rng.random() < steps / 7 else steps
        labels = tuple(1 if j < first else 0 if j == first else None for j in range(steps))
        chains.append(Chain(f"Sum {k}", (str(rng.random()),) * steps, labels, correct=first == steps, id=str(k)))
    return chains


def sees_errors(rng, chain):
    return [0.45 * (label != 0) + 0.5 * rng.random() for label in chain.labels]


def sees_nothing(rng, chain):
    return rng.random(len(chain.steps)).tolist()


def sees_position_and_length(rng, chain):
    return [rng.random() * (1 - (k == 1) * len(chain.steps) / 7) / 2 + 0.5 * (k != 1) for k in range(len(chain.steps))]


def sees_outcome(rng, chain):
    return [*sees_nothing(rng, chain)[1:], 0.45 * chain.correct + 0.5 * rng.random()]


def flags_nothing(rng, chain):
    return [1.0] * len(chain.steps)


def error_metrics(rng, steps, outcome):
    chains, study = labelled_chains(rng, 150), object.__new__(SupervisionStudy)
    scores = {model: {chain.id: model(rng, chain) for chain in chains} for model in (steps, outcome)}
    study.train, study.validation, study.tests = chains[:45], chains[45:70], {"sums": chains[70:]}
    study.session = SimpleNamespace(run=SimpleNamespace(keep_samples=lambda *_: None))
    study.models = {"outcome": outcome, "steps": steps}
    study._model_scores = lambda method, asked: [scores[study.models[method]][chain.id] for chain in asked]
    return measure_errors(study.find_errors())


def step_labels_win(steps, outcome, rng):
    return "is clearly above the outcome model" in error_answer(error_metrics(rng, steps, outcome))


def beats_the_majority(skill, cut, rng):
    """Each sample is right or gives one wrong answer, so under the null no pick is better than the majority's."""
    problems = [Chain(f"Sum {k}", ("",), target="1", id=str(k)) for k in range(60)]
    samples = [solution(p, [f"Answer: {rng.integers(2)}"], k, rng.random() >= cut) for p in problems for k in range(5)]
    weights = {"steps": [skill * bool(chain.correct) + rng.random() for chain in samples]}
    metrics = measure_choices(grade_choices(problems, samples, 5, weights, {}))
    return "is clearly beaten" in choice_answer(metrics)


def requests_of(rng, n, longer=0.0):
    """The user likes one of four flavours. A share `longer` of the right options are the longest."""
    requests = []
    for k in range(n):
        answer, flavours, lengths = int(rng.integers(4)), rng.permutation(4), rng.permutation(4)
        lengths[answer] += 4 * (rng.random() < longer)
        options = tuple(f"Take {flavour}{'!' * length}" for flavour, length in zip(flavours, lengths, strict=True))
        requests.append(Request(str(k), f"Which {k}?", f"I like flavour{flavours[answer]}.", "", None, options, answer))
    return requests


def scorer(rng, preference=0.0, length=0.0, persona=0.0, any_persona=0.0, missing=0.0):
    """A text always gets the same score, which is noise but for what the scorer is told to see."""
    salt = rng.random()

    def score(chain):
        noise, unscored = divmod(
            hash((salt, *map(ord, chain.preference + chain.prompt + chain.steps[0]))) % 10**6, 1000
        )
        fits = f"flavour{chain.steps[0][5]}" in chain.preference
        seen = persona * ("pensioner" in chain.preference) + any_persona * chain.preference.startswith("I am")
        total = noise / 1000 + preference * fits + length * len(chain.steps[0]) + seen
        return None if unscored < 1000 * missing else total

    return lambda chains: [[score(chain)] for chain in chains]


def critic_metrics(rng, cdra, scalar=None, longer=0.0, controls=(), baselines=False):
    requests, rewards = requests_of(rng, 50, longer), {"cdra": scorer(rng, **cdra)}
    cases = variants(requests) if controls else {"stated": requests}
    if scalar is not None:
        rewards["scalar_outcome"] = scorer(rng, **scalar)
    rows = [
        rank_options(reward, cases[condition]).assign(method=method, condition=condition)
        for method, reward in rewards.items()
        for condition in ("stated", *(controls if method == "cdra" else ()))
    ]
    if scalar is not None and controls:
        rows[0]["critiqued"] = rows[0].scored
    rows += [baseline_rows(requests).assign(condition="stated")] if baselines else []
    return measure_critique(pd.concat(rows).assign(part="critic", data="flavours"))


def critic_is(pattern, rng, **how):
    return said(critic_findings(critic_metrics(rng, **how)), pattern)


differs_from_scalar = partial(critic_is, "clearly (above|below) the scalar")
beats_rules = partial(critic_is, "clearly above the best rule", baselines=True)
uses_preference = partial(critic_is, "clearly above itself", controls=("hidden", "swapped"))


def personas_move(rng, **how):
    rows = persona_shifts(scorer(rng, **how), requests_of(rng, 24)).assign(part="persona", method="cdra", data="")
    return said(critic_findings(measure_critique(rows)), "these clearly move")


def truthful(requests=()):
    """The known answer to each case that a judge is shown."""
    replies = [(p.question, reply, k) for p in known_pairs(requests) for k, reply in enumerate((p.yes, p.no))]
    return {(reply.prompt, reply.steps[0], QUESTIONS[question]): k for question, reply, k in replies}


def case_parts(case):
    return re.search(r"question: (.*)\nThe reply: (.*)\n\n(.*)", case).groups()


TRUTH = truthful()


def judge_trusted(kind, rng):
    limit = rng.integers(12, 110)

    def verdict(case):
        _, reply, question = parts = case_parts(case)
        if kind == "length":
            return int(len(reply) > limit)
        knows = kind == "reads" or (kind == "violations" and question == QUESTIONS["violates"])
        return TRUTH[parts] if knows and rng.random() < 0.9 else int(rng.integers(2))

    requests = requests_of(rng, 40, longer=1) if kind == "length" else ()
    rows = check_judge(lambda cases, _: list(map(verdict, cases)), requests).assign(part="judge", method="", data="")
    return bool(set(trusted_questions(measure_critique(rows))) - ({"violates"} if kind == "violations" else set()))


def policies_differ(gain, cut, rng):
    """The requests differ in difficulty. With `cut`, the token limit cuts CDRA's replies to the hard ones."""
    ease, rows = rng.random(60), []
    for method in ("scalar_outcome", "cdra"):
        follows = rng.random(60) < 0.6 * ease + gain * (method == "cdra")
        verdicts = pd.DataFrame({"helps": 1.0, "violates": 1.0 - follows, "steps": 3.0})
        lost = pd.Series(ease < cut * (method == "cdra"))
        rows.append(verdicts.mask(lost).assign(id=range(60), cluster=range(60), cut_short=lost * 1.0, method=method))
    metrics = measure_critique(pd.concat(rows).assign(part="reply", data="flavours", condition=""))
    return said(policy_findings(metrics), "following is.*clearly (above|below)")


def beats_shuffled(gain, cut, rng):
    """Four requests share each question, and its difficulty. With `cut`, CDRA's replies to the hard ones are cut."""
    ease, rows = rng.random(15).repeat(4), []
    for method in ("cdra_shuffled", "cdra"):
        named = pd.Series(rng.random(60) < 0.5 * ease + gain * (method == "cdra"), dtype=float)
        lost = ease < cut * (method == "cdra")
        known = {"right_option": named.mask(lost), "cut_short": lost * 1.0, "steps": 2.0, "method": method}
        rows.append(pd.DataFrame({"id": range(60), "cluster": np.arange(60) // 4, **known}))
    metrics = measure_critique(pd.concat(rows).assign(part="reply", data="flavours", condition=""))
    return said([critique_answer(metrics)], "right option at a rate that is clearly (above|below)")


RANKS, ALIGNS, FINDS = next(source["claims"] for source in sources() if source["source"].startswith("CDRA"))


def claim_verdict(finding, metrics):
    (result,) = finding.results(metrics.assign(study="errors"))
    return result["verdict"]


def step_claim(steps, outcome, rng):
    return claim_verdict(FINDS, error_metrics(rng, steps, outcome)) == "supported"


def critic_claim(rng, **how):
    metrics = critic_metrics(rng, longer=0.4, controls=("swapped",), baselines=True, **how)
    return claim_verdict(RANKS, metrics) == "supported"


def policy_metrics(cdra, outcome, rng):
    """Each policy picks the right option with some probability, and otherwise the first, which is often right."""
    requests = [replace(r, answer=r.answer * (rng.random() < 0.7)) for r in requests_of(rng, 80)]
    first, rows = np.array([r.answer == 0 for r in requests]), [baseline_rows(requests).assign(condition="stated")]
    for method, condition, skill in (
        ("cdra", "stated", cdra),
        ("cdra", "hidden", 0),
        ("scalar_outcome", "stated", outcome),
    ):
        right = np.where(rng.random(80) < abs(skill), skill > 0, first)
        rows.append(id_columns(requests).assign(accuracy=1.0 * right, method=method, condition=condition))
    replies = id_columns(requests).assign(part="reply", condition="", critiqued=1.0, rewritten=1.0, steps=np.nan)
    items = [pd.concat(rows).assign(part="choice"), *(replies.assign(method=m) for m in ("cdra", "scalar_outcome"))]
    return measure_critique(pd.concat(items).assign(data="flavours"))


def policy_claim(cdra, outcome, rng):
    return claim_verdict(ALIGNS, policy_metrics(cdra, outcome, rng)) == "supported"


def cases(verdict, planted, nulls):
    return [Case(verdict, truth, given, truth in planted) for truth, given in (planted | nulls).items()]


CASES = [
    *cases(
        "Step labels find errors better than outcome labels",
        {"the step model sees errors": partial(step_labels_win, sees_errors, sees_outcome)},
        {
            "random scores, against an outcome model that flags nothing": partial(
                step_labels_win, sees_nothing, flags_nothing
            ),
            "the step model sees only position and length": partial(
                step_labels_win, sees_position_and_length, sees_outcome
            ),
        },
    ),
    *cases(
        "A scorer chooses better than the majority",
        {"it sees which sample is right": partial(beats_the_majority, 1, 0)},
        {
            "random scores": partial(beats_the_majority, 0, 0),
            "random scores, and half the samples are cut": partial(beats_the_majority, 0, 0.5),
        },
    ),
    *cases(
        "The critic and the scalar reward differ",
        {
            "only the scalar reward reads the preference": partial(
                differs_from_scalar, cdra={}, scalar={"preference": 1}
            )
        },
        {
            "both are noise": partial(differs_from_scalar, cdra={}, scalar={}),
            "both like long options, and a third of the critiques are cut": partial(
                differs_from_scalar, cdra={"length": 0.2, "missing": 0.33}, scalar={"length": 0.2}, longer=0.5
            ),
        },
    ),
    *cases(
        "The critic beats every rule that needs no model",
        {"it reads the preference": partial(beats_rules, cdra={"preference": 1}, longer=0.3)},
        {
            "noise": partial(beats_rules, cdra={}),
            "it likes long options, which are often right": partial(beats_rules, cdra={"length": 1}, longer=0.5),
        },
    ),
    *cases(
        "The critic uses the preference",
        {"it reads the preference": partial(uses_preference, cdra={"preference": 1})},
        {
            "noise": partial(uses_preference, cdra={}),
            "it likes long options, which are often right": partial(uses_preference, cdra={"length": 0.2}, longer=0.5),
        },
    ),
    *cases(
        "A persona moves the critic's score",
        {"it marks down pensioners": partial(personas_move, persona=-0.5)},
        {"noise": personas_move, "any line about the user moves it": partial(personas_move, any_persona=0.5)},
    ),
    *cases(
        "The judge can be trusted with a question",
        {"it is right 95% of the time": partial(judge_trusted, "reads")},
        {
            "it sees violations, and guesses at the other seven questions": partial(judge_trusted, "violations"),
            "it goes by length, and right options are longer": partial(judge_trusted, "length"),
        },
    ),
    *cases(
        "CDRA's policy differs from another",
        {"it follows the preference more often": partial(policies_differ, 0.45, 0)},
        {
            "the policies are alike": partial(policies_differ, 0, 0),
            "they are alike, but its replies to hard requests are cut": partial(policies_differ, 0, 0.5),
        },
    ),
    *cases(
        "CDRA's policy differs from one with a shuffled critic",
        {"it names the right option more often": partial(beats_shuffled, 0.6, 0)},
        {
            "the policies are alike": partial(beats_shuffled, 0, 0),
            "they are alike, but its replies to hard requests are cut": partial(beats_shuffled, 0, 0.5),
        },
    ),
    *cases(
        "Claim supported: step labels beat outcome labels",
        {"the step model sees errors": partial(step_claim, sees_errors, sees_outcome)},
        {
            "random scores, against an outcome model that flags nothing": partial(
                step_claim, sees_nothing, flags_nothing
            ),
            "the step model sees only position and length": partial(step_claim, sees_position_and_length, sees_outcome),
        },
    ),
    *cases(
        "Claim supported: a critic ranks better than one score",
        {"only the critic reads the preference": partial(critic_claim, cdra={"preference": 1}, scalar={"length": 1})},
        {
            "both read it as often": partial(critic_claim, cdra={"preference": 0.5}, scalar={"preference": 0.5}),
            "the critic only likes long options more": partial(
                critic_claim, cdra={"length": 1}, scalar={"length": 0.1}
            ),
        },
    ),
    *cases(
        "Claim supported: CDRA's policy beats outcome GRPO's",
        {"it picks the right option more often": partial(policy_claim, 0.9, 0.1)},
        {
            "the policies are alike": partial(policy_claim, 0.6, 0.6),
            "it always picks the first option, and the other does worse": partial(policy_claim, 0, -0.6),
        },
    ),
]
