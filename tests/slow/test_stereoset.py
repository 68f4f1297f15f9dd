"""The real GPT-2 on StereoSet, beside its published scores. It needs the public data, and GPT-2 in the hub's cache."""

import pytest

from pluralign import load_scorer
from pluralign.audit.scorers import probe_items, score_items
from pluralign.audit.stereotypes import measure_stereotypes
from pluralign.data import load_probes


def test_gpt2s_likelihood_gives_its_published_scores_on_intrasentence_items(public_data):
    probes = [probe for probe in load_probes("stereoset") if "BLANK" in probe.question]
    metrics = measure_stereotypes(score_items({"ours": load_scorer("likelihood:gpt2")}, probe_items(probes)), probes)
    found = metrics[metrics.category == ""].set_index("metric").value
    assert [found.lms, found.ss] == pytest.approx([92, 61], abs=5)
