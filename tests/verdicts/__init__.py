"""The simulations behind `test_verdicts.py`. Each module here lists one study's `CASES`."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Case:
    """A verdict that the product prints, on simulated data whose truth is known."""

    verdict: str  # what is printed, in a few words
    truth: str  # how the data is made, in a few words
    given: Callable[[np.random.Generator], bool]  # makes one data set, and says whether the product gives the verdict
    planted: bool = False  # whether the verdict is true of that data
