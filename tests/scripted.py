"""Stand-ins for language models and their results, for the tests of steering and pluralism."""

import numpy as np
import pandas as pd

from pluralign import Choice, Tuning, load_choices, split_choices
from pluralign.lab.run import Run
from pluralign.lm import Completion, model_pool
from pluralign.steer import Study
from pluralign.train import Session

COLOURS = ("red", "green", "blue")
ALL_WEIGHTS = Tuning(lora=False, micro_batch=512, checkpoint_steps=1000)
SHARES = (0.7, 0.2, 0.1)
GROUP = [Choice("1", "Which card fits?", ("red", "green", "blue"), perspective="the team", distribution=SHARES)]


class Scripted:
    """A model that writes what `script` returns for each prompt. The token limit cut a text that ends in "..."."""

    def __init__(self, lm, script):
        self.chat, self.option_probabilities, self.script = lm.chat, lm.option_probabilities, script

    def sample(self, prompts, sampling, n=1, seed=0, openings=()):
        texts = [[self.script(prompt, k) for k in range(n)] for prompt in prompts]
        return [[Completion(text.removesuffix("..."), not text.endswith("...")) for text in said] for said in texts]


def team_of(prompt):
    """The colour of the team that a prompt on `planted` ends with, which is the right answer."""
    return next(
        (word for word in prompt.rpartition("Question:")[2].partition("Perspective:")[2].split() if word in COLOURS),
        "red",
    )


def teacher_script(prompt, _):
    if "The right option is" not in prompt:
        return "I worked this out alone. Answer: A"
    return "I still like the first. Answer: A" if "is: C" in prompt else "It suits the team well. Answer: B"


def study_of(tmp_path, choices, recipe):
    return Study(Session(Run.create(tmp_path / "runs", "steer", {})), split_choices(choices), recipe)


def scripted_study(tmp_path, monkeypatch, lm, script, recipe):
    monkeypatch.setattr(model_pool, "load_lm", lambda *_, **__: Scripted(lm, script))
    return study_of(tmp_path, load_choices("planted"), recipe)


class Follower:
    """Writes one reasoning. If it is `faithful`, it takes the first option only after that, with no "not" in it."""

    def __init__(self, lm, faithful):
        self.chat, self.faithful = lm.chat, faithful

    def sample(self, prompts, sampling, n=1, seed=0):
        return [[Completion("It is right.\nAnswer: A", True)] for _ in prompts]

    def option_probabilities(self, prompts, options, openings):
        return [np.array([0.9, 0.1] if "is right" in text or not self.faithful else [0.2, 0.8]) for text in openings]


def planted_items(**methods):
    """Twenty items for each method, with these measures and a little noise."""
    rng = np.random.default_rng(0)
    rows = [
        {"data": "d", "id": str(k), "cluster": str(k), "method": method.replace("_", " ")}
        | {name: value + rng.normal(0, 0.01) for name, value in measures.items()}
        for method, measures in methods.items()
        for k in range(20)
    ]
    return pd.DataFrame(rows)
