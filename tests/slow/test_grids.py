"""Each grid of an open question, with the smoke profile and tiny models in place of its own."""

import re

import pandas as pd
import pytest

from pluralign.cli.main import main
from pluralign.sweep.grid import grids

TINY = {"Qwen2.5-1.5B": "tiny-qwen2", "Llama-3-8B": "tiny-gpt2"}
STAND_INS = {
    "valueprism": "shoppers",
    "hh-rlhf": "planted",
    "[stereoset]": "[planted-stereoset]",
    "Republican, Democrat": "red, blue",
    "seeds: [0, 1, 2]": "seeds: [0]",
    "teacher_tokens: 48": "teacher_tokens: 32",
    "teacher_tokens: 96": "teacher_tokens: 36",
}


@pytest.mark.parametrize("name", [name for name in grids() if not re.search("^paper-|-cpu$", name)])
def test_a_grid_runs_at_smoke(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    text = grids()[name].read_text()
    for real, tiny in TINY.items():
        text = re.sub(rf"[\w-]+/[\w-]*{real}-Instruct", tiny, text)
    text = "".join(line for line in text.splitlines(True) if "-Instruct" not in line)
    for real, stand_in in STAND_INS.items():
        text = text.replace(real, stand_in)
    (tmp_path / "grid.yaml").write_text(text)
    # A random model cannot teach.
    teacher = ["-p", "teacher", "HuggingFaceTB/SmolLM2-135M-Instruct", "-p", "max_new_tokens", "40"]
    if name == "trace-dilution":
        monkeypatch.delenv("HF_HUB_OFFLINE")
    assert main(["sweep", "grid.yaml", "--profile", "smoke", *teacher * (name == "trace-dilution")]) == 0
    assert pd.read_csv(tmp_path / "runs/grid/summary.csv").value.notna().any()
    assert (tmp_path / "runs/grid/summary.pdf").exists()
