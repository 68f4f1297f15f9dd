"""Editing a parameter in an open notebook, copying a run, and rendering into a folder that is in use."""

import os
import shutil
import sys
from pathlib import Path

import pandas as pd
import pytest

from pluralign import UserError
from pluralign.cli.ask import _model
from pluralign.core.files import write_json
from pluralign.lab.run import Run
from pluralign.lab.site import build_site
from pluralign.train.saving import read_about

START, SETTINGS, TRAINING, FINISH = "start_run(", "run.settings(", "study.compare(", "run.finish("
QUICK = {"methods": "sft", "max_train": 8, "max_test": 4, "curve_items": 0, "trace_items": 0}


@pytest.mark.parametrize("name, setting", [("sft_learning_rate", "learning_rate"), ("answer_weight", "answer_weight")])
def test_an_edited_parameter_trains_again_and_is_recorded(open_notebook, name, setting):
    names, run_cells = open_notebook("steer", **QUICK)
    run_cells(START, SETTINGS, TRAINING)
    names[name], run = 0.02, names["run"]
    for stale in (TRAINING, FINISH):
        with pytest.raises(UserError, match=rf"{name} changed.*`run\.settings`"):
            run_cells("analysed = ", stale)
    run_cells(SETTINGS)
    with pytest.raises(UserError, match="from before the parameters changed"):
        run_cells(FINISH)
    run_cells(TRAINING, FINISH)
    assert read_about(run.models / "sft")["training"][setting] == run.record["parameters"][name] == 0.02


def test_a_finished_run_stays_as_it_is_and_data_needs_its_own_cell_again(open_notebook):
    names, run_cells = open_notebook("steer", **QUICK)
    run_cells(START, SETTINGS, TRAINING, "analysed = ", FINISH)
    first = Run(names["run"].folder)
    record, weights = first.record, (first.models / "sft" / "adapter_model.safetensors").read_bytes()
    names["sft_learning_rate"] = 0.02
    run_cells(SETTINGS, TRAINING, FINISH)
    assert (first.record, (first.models / "sft" / "adapter_model.safetensors").read_bytes()) == (record, weights)
    second = names["run"].record
    assert second["parameters"]["sft_learning_rate"] == 0.02 and second["data"] == record["data"]
    names["max_train"] = 6
    with pytest.raises(UserError, match=r"max_train changed.*`start_run`"):
        run_cells(SETTINGS)


@pytest.mark.parametrize("methods", [["direct", "cot_sft", "sft", "grpo"], ["grpo", "sft"]])
def test_ask_takes_the_same_model_whatever_the_files_times(tmp_path, methods):
    run = Run.create(tmp_path, "steer", {}, "first")
    for name, start in {"grpo": "runs/first/models/sft", "sft": "tiny", "cot_sft": "tiny", "untested": "tiny"}.items():
        write_json(run.models / name / "pluralign.json", {"method": name, "started_from": start, "template": {}})
    with pytest.raises(UserError, match="several models"):
        _model(str(run.folder))
    run.finish(pd.DataFrame({"metric": "accuracy", "method": methods}), pd.DataFrame(), "")
    for k, newest in enumerate(sorted(run.models.glob("*/pluralign.json"))):
        os.utime(newest, (2e9 + k, 2e9 + k))
        assert Path(_model(str(run.folder))).name == "grpo"


@pytest.fixture
def render(tmp_path, monkeypatch):
    """`pluralign report --output docs`, with a stand-in for Quarto that writes a page for each source."""
    script = """
import pathlib, sys
for source in [*(root := pathlib.Path(sys.argv[2])).rglob("*.qmd"), *root.rglob("*.ipynb")]:
    (page := root / "_site" / source.relative_to(root).with_suffix(".html")).parent.mkdir(parents=True, exist_ok=True)
    page.write_text("a page")
"""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("pluralign.lab.site.quarto_command", lambda: [sys.executable, "-c", script])
    for name in ("a", "b"):
        Run.create(Path("runs"), "steer", {}, name).finish(pd.DataFrame({"metric": ["x"]}), pd.DataFrame(), "")
    Path("docs/site_libs").mkdir(parents=True)
    Path("docs/CNAME").write_text("lab.example.org")
    return lambda: build_site(Path("runs"), Path("docs"))


def test_a_site_replaces_only_its_own_pages(render):
    render()
    Path("docs/runs/about.html").write_text("mine")
    shutil.rmtree("runs/b")
    render()
    assert Path("docs/CNAME").exists() and Path("docs/runs/about.html").read_text() == "mine"
    assert Path("docs/runs/a/index.html").exists() and not Path("docs/runs/b").exists()


@pytest.mark.parametrize("theirs", ["index.html", "runs/a/index.html"])
def test_a_site_does_not_replace_another_sites_page(render, theirs):
    (page := Path("docs", theirs)).parent.mkdir(parents=True, exist_ok=True)
    page.write_text("mine")
    with pytest.raises(UserError, match="did not write"):
        render()
    assert {path for path in Path("docs").rglob("*") if path.is_file()} == {page, Path("docs/CNAME")}
    assert page.read_text() == "mine"
