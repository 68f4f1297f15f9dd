"""What users have stored must open in every later version. Never change the files under `fixtures/format1`."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest

from pluralign import load_edit, load_lm, load_policy, load_scorer
from pluralign.cli.main import main
from pluralign.lab.run import Run
from pluralign.lab.site import gather
from pluralign.plural.transfer import measure_transfer

STORED = Path(__file__).parent / "fixtures" / "format1"
EXPECTED = json.loads((STORED / "expected.json").read_text())
TEXTS = ["Which card fits?"] * 2, [" red", " blue"]


@pytest.fixture(autouse=True)
def beside_the_base(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(STORED, tmp_path / "stored"))


def test_an_adapter_keeps_its_weights_and_its_prompt():
    policy = load_policy("adapter", device="cpu")
    assert policy.lm.logprobs(*TEXTS) == pytest.approx(EXPECTED["adapter"], abs=1e-4)
    assert policy.template.answer_style == "text" and policy.usual_options == ["red", "green", "blue"]


def test_a_reward_model_keeps_its_head():
    assert load_scorer("reward", device="cpu")(*TEXTS) == pytest.approx(EXPECTED["reward"], abs=1e-4)


def test_an_edit_keeps_its_effect():
    lm = load_lm("base", device="cpu")
    with load_edit("edit.safetensors").applied(lm):
        assert lm.logprobs(*TEXTS) == pytest.approx(EXPECTED["edit"], abs=1e-4)
    assert lm.logprobs(*TEXTS) != pytest.approx(EXPECTED["edit"], abs=1e-2)


def test_a_run_keeps_its_metrics_and_its_page(tmp_path):
    again = measure_transfer(pd.read_parquet("runs/transfer/items.parquet"))
    both = Run("runs/transfer").metrics.merge(again, on=list(again.columns.drop(["value", "low", "high"])))
    assert len(both) == 39 and both.value_x.tolist() == pytest.approx(both.value_y.tolist(), abs=1e-5)
    assert gather(Path("runs"), tmp_path, notebooks=False) == ["transfer"]


def test_a_runs_notebook_stays_off_the_site_if_its_data_was_private(tmp_path):
    def has_its_notebook():
        gather(Path("runs"), tmp_path, notebooks=False)
        return "Its parameters and code" in (tmp_path / "runs/transfer/index.ipynb").read_text(encoding="utf-8")

    assert has_its_notebook()
    Run("runs/transfer").uses("data", "mine.csv", hash="a")
    assert not has_its_notebook()


@pytest.mark.usefixtures("no_kernel")
def test_an_unfinished_run_goes_on_without_the_parameters_that_are_gone():
    run = Run("runs/transfer")
    run.update(status="failed", parameters=run.record["parameters"] | {"retired": 1})
    assert main(["resume", "runs/transfer"]) == 0
    assert (run.record["format"], run.record["status"]) == (2, "finished") and "retired" not in run.record["parameters"]
