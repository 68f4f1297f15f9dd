"""The verdicts on the paper's findings, from made-up metrics."""

import re

import pandas as pd
import pytest

from pluralign.faithful.verdicts import CHECKS, editing_verdicts, tuning_verdicts
from pluralign.lab.findings import sources

PROBED = pd.DataFrame([{"metric": "predicts_faithfulness", "value": 0.7, "low": 0.6, "high": 0.8, "part": "test"}])


def changes(area, gain, accuracy, failed="", **labels):
    values = {"area": area, "gain": gain, "own_gain": gain, "accuracy": accuracy}
    values |= {name: bound if name == failed else 0.9 for name, (bound, _) in CHECKS.items()}
    return [{"metric": k, "value": v, "low": v - 0.02, "high": v + 0.02, **labels} for k, v in values.items()]


@pytest.mark.parametrize(
    "icl, lead, far, expected",
    [
        ((0.1, 0.1, -0.1), (0, 0, 0.1), (0, 0, 0), ["supported", "supported"]),
        ((0.1, -0.1, -0.1), (0, 0, -0.1), (0, 0, 0), ["contradicted", "contradicted"]),  # only less sure; a worse trade
        ((0.1, 0, -0.1), (0.1, 0.1, -0.1), (0, 0, 0), ["undecided", "undecided"]),
        ((0.1, 0.1, 0.1), (0, 0, 0.1), (0.1, 0.1, 0), ["contradicted", "contradicted"]),  # it transfers
        ((0, 0, 0), (0, 0, 0.1), (0, 0.04, 0), ["undecided", "undecided"]),  # transfer is not ruled out
    ],
)
def test_the_verdicts_on_examples_and_fine_tuning(icl, lead, far, expected):
    rows = changes(*icl, method="icl", data="x", versus="zero_shot") + changes(
        *lead, method="lora", data="x", versus="icl"
    )
    for data, values in {"x": (0.1, 0.1, 0), "home": (0.1, 0.1, 0), "elsewhere": far}.items():
        rows += changes(*values, method="lora", data=data, versus="zero_shot")
    assert re.findall(r"is (\w+) at this size", " ".join(tuning_verdicts(pd.DataFrame(rows)))) == expected


@pytest.mark.parametrize(
    "values, expected",
    [
        ((0, 0, -0.1), "supported"),
        ((0.2, 0.2, -0.1), "contradicted"),
        ((0.2, 0, -0.1), "supported"),  # only less sure
        ((0, 0.04, -0.1), "undecided"),
        ((0, 0, 0), "undecided"),
    ],
)
def test_the_verdict_on_editing(values, expected):
    rows = changes(*values, part="test", method="top heads", versus="no edit", heads="2", strength="1")
    assert f"is {expected} at this size" in editing_verdicts(pd.DataFrame(rows), PROBED)[0]


@pytest.mark.parametrize("failed", ["", "probe", *CHECKS])
def test_the_page_and_the_findings_give_a_verdict_only_if_every_check_passes(failed):
    edit = {"part": "test", "method": "top heads", "heads": "2", "strength": "1"}
    edited = pd.DataFrame(
        changes(0, 0, -0.1, failed, **edit, versus="no edit") + changes(0, 0, 0, **edit, versus="")[:4]
    )
    taught = pd.DataFrame(changes(0, 0, -0.1, failed, method="icl", data="x", versus="zero_shot"))
    probed = PROBED.assign(low=0.45) if failed == "probe" else PROBED
    runs = {"head_editing": pd.concat([edited, probed]).fillna(""), "faithful_tuning": taught}
    pages = {"head_editing": editing_verdicts(edited, probed)[0], "faithful_tuning": tuning_verdicts(taught)[0]}
    claims = [claim for source in sources() for claim in source["claims"] if claim.experiment in runs]
    assert len(claims) == 3
    for claim in claims:
        (result,) = claim.results(runs[claim.experiment])
        tested = not failed or (failed == "probe" and claim.experiment != "head_editing")
        assert result["verdict"] == "supported" if tested else result["verdict"].startswith("not tested: ")
        assert result["verdict"] in pages[claim.experiment]
