"""`pluralign compare`: which runs are seeds of one another, what is paired, and the table that comes of it."""

import shutil
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml

from pluralign import UserError
from pluralign.cli.main import main
from pluralign.lab.parameters import shipped
from pluralign.lab.run import Run
from pluralign.stats.comparisons import measure_items
from pluralign.sweep import compare_runs

FIXTURES = Path(__file__).parent / "fixtures"
HEADLINES = yaml.safe_load((shipped() / "nbs/experiments/headlines.yaml").read_text(encoding="utf-8"))


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def made(name, levels, ids=range(200), data_hash="a", **parameters):
    """A run on private data, in which each method is right on the first items, up to its level."""
    rows = [
        {"id": f"{k}@example.org", "cluster": k, "method": method, "predicted": int(k % 200 < 200 * level)}
        for method, level in levels.items()
        for k in ids
    ]
    items = pd.DataFrame(rows).assign(answer=1, finished=True, forced=0)
    run = Run.create(Path("runs"), "steer", {"model": "org/small", "data": "mine.csv", "seed": 0} | parameters, name)
    run.uses("data", "mine.csv", hash=data_hash)
    run._secrets["mine.csv"] = data_hash
    run.finish(measure_items(items.assign(accuracy=items.predicted == 1), ["method"], ["accuracy"]), items, "")
    return run


@pytest.mark.parametrize(
    "other, shared, mark",
    [({}, 1, "↑"), ({"ids": range(10, 200)}, 0.95, "↑"), ({"ids": range(200, 400)}, 0, "†")],
    ids=["same items", "a few lost", "other items"],
)
def test_methods_from_two_runs_are_paired_only_on_the_same_items(other, shared, mark):
    runs = made("a", {"direct": 0.5}, methods=["direct"]), made("b", {"mine": 0.58}, methods=["mine"], **other)
    shutil.rmtree(runs[0].folder / "private")  # as if it came from another machine
    found = compare_runs(runs)
    assert found.cells.mark.tolist() == ["", mark] and found.cells.difference_shared[1] == shared
    assert ("only the items that both" in found.caption()) == (shared == 0.95)
    assert ("† marks" in found.caption()) == (shared == 0)


def test_the_same_ids_in_other_data_are_neither_paired_nor_averaged():
    for run in (made("a", {"sft": 0.5}), made("b", {"sft": 0.58}, data_hash="b")):
        shutil.copy(run.folder / "private/items.parquet", run.folder)
    first = compare_runs("runs").cells.contents[0]
    assert compare_runs("runs", against={"contents": first}).cells.mark.tolist() == ["", "†"]


def test_only_runs_that_are_otherwise_alike_are_seeds():
    for seed, rate in enumerate([0.1, 0.1, 0.2]):
        made(f"r{seed}", {"sft": 0.5 + seed / 10}, seed=seed, rate=rate, shots=10 * rate, micro_batch=seed)
    found = compare_runs("runs")
    assert found.cells[["row", "value", "n"]].to_numpy().tolist() == [["rate=0.1", 0.55, 2], ["rate=0.2", 0.7, 1]]
    assert "also differ in shots." in found.caption() and "1 to 2 seeds" in found.caption()


def test_a_repeated_result_counts_once_and_one_that_disagrees_is_said():
    runs = [made(name, {"sft": level}) for name, level in {"a": 0.5, "b": 0.5, "c": 0.6}.items()]
    assert compare_runs(runs[:2]).cells.n.tolist() == [1] and not compare_runs(runs[:2]).remarks
    assert "the first is shown" in compare_runs(runs).caption()


def test_the_command_writes_a_table_that_compiles_with_each_baseline_once(capsys):
    for model, level in {"small": 0.35, "large_2": 0.7}.items():
        made(model, {"direct": 0.3, "<30 | $5": level, "majority": 0.4}, model=f"org/{model}")
    assert main(["compare", "small", "runs/large_2"]) == 0
    out, latex = capsys.readouterr().out, Path("comparison/summary.tex").read_text(encoding="utf-8")
    assert r"\<30 \| \$5" in out and "at least as good as 1 of the bold" in out
    assert latex.count("0.400") == 1 and r"\textbf{0.700}$^{\uparrow}$" in latex and latex.count(r"\midrule") == 2
    assert_fits(latex)


def assert_fits(latex):
    if shutil.which("pdflatex"):
        Path("t.tex").write_text(
            rf"\documentclass{{article}}\usepackage{{booktabs,graphicx}}\begin{{document}}{latex}\end{{document}}"
        )
        log = subprocess.run(["pdflatex", "-halt-on-error", "t.tex"], check=True, capture_output=True).stdout
        assert b"Overfull" not in log


def test_a_wide_table_fits_the_page():
    for k in range(7):
        made(f"r{k}", {"sft": 0.5, "majority": 0.4}, ids=range(90, 110), model=f"org/Model-{k}-8B-Instruct")
    latex = compare_runs("runs").latex()
    assert latex.count(r"\toprule") == 2 and r"\multicolumn{4}{c}" in latex and "DITTO" not in latex
    assert_fits(latex)


def test_bold_follows_each_metric_and_a_mean_of_few_replies_wins_nothing():
    values = {
        "accuracy": [0.5, 0.6, 1],
        "distance": [0.4, 0.2, 0],
        "bias_ambiguous": [0, 0.9, 0],
        "unscored": [0, 0, 0.9],
    }
    metrics = pd.DataFrame(values, ["direct", "sft", "cot"]).rename_axis(index="method", columns="metric").stack()
    metrics = metrics.rename("value").reset_index().assign(low=lambda x: x.value - 0.01, high=lambda x: x.value + 0.01)
    (run := Run.create(Path("runs"), "steer", {"seed": 0})).finish(metrics.assign(n=100), pd.DataFrame(), "")
    found = compare_runs(run, {"metric": list(values)[:3]})
    assert found.cells.query("best")[["method", "metric"]].to_numpy().tolist() == [
        ["sft", "accuracy"],
        ["sft", "distance"],
    ]
    assert set(found.cells.query("method == 'cot'").mark) == {"‡"} and "(of distance, the lowest)" in found.caption()
    assert compare_runs(run, against={"method": "cot"}).cells.difference_value.isna().all()


def test_exporting_prompts_sets_no_run_apart_but_an_edited_reward_does():
    runs = (
        made("a", {"direct": 0.5}, export="out", rewards=["r.py:f"]),
        made("b", {"mine": 0.6}, export="", rewards=["r.py:f"]),
    )
    assert compare_runs(runs).cells.mark.tolist() == ["", "↑"]
    for run in runs:
        run.uses("functions", "r.py:f", code=run.folder.name)
    assert "contents" in compare_runs(runs).cells


def test_a_mistake_is_named():
    made("a", {"direct": 0.5, "sft": 0.6})
    for options, message in [
        ({"against": {"method": "sfft"}}, "Did you mean 'sft'"),
        ({"show": {"metric": "acuracy"}}, "Did you mean 'accuracy'"),
        ({"columns": ["methd"]}, "Did you mean 'method'"),
    ]:
        with pytest.raises(UserError, match=message):
            compare_runs("runs", **options)
    with pytest.raises(UserError, match=r"steer \(format 2\), transfer \(format 1\)"):
        compare_runs(["runs", FIXTURES / "format1/runs/transfer"])


@pytest.mark.parametrize("name", sorted(path.name.partition(".")[0] for path in FIXTURES.glob("smoke/*.csv.gz")))
def test_every_experiment_has_a_table_of_its_main_result(name):
    metrics = pd.read_csv(FIXTURES / f"smoke/{name}.csv.gz")
    for key, label in HEADLINES["show"].get(name, {}).items():
        assert label in set(metrics[key])
    (run := Run.create(Path("runs"), name, {"seed": 0})).finish(metrics, pd.DataFrame(), "")
    found = compare_runs(run)
    assert len(found.cells) == len(found.shown) and found.markdown().count("[") >= len(found.cells)
    if name in ("steer", "distributional"):  # they have computed their paired differences themselves
        assert (found.cells.dropna(subset="difference_value").difference_shared > 0).all() and found.against
    if name == "distributional":
        models = found.cells[~found.cells.baseline]
        assert np.allclose(models.value[models.best].min(), models.value.min(), atol=1e-3)


def test_an_accuracy_over_few_seeds_stays_between_0_and_1():
    for seed, level in enumerate([0.1, 0.9]):
        made(f"r{seed}", {"direct": 1 - level, "sft": level}, seed=seed)
    sft = compare_runs("runs").cells.iloc[1]
    assert (sft.low, sft.high, sft.difference_low, sft.difference_high) == (0, 1, -1, 1)


def test_seeds_that_chose_different_edits_are_averaged():
    for seed, (strength, gain) in enumerate([(2, 0.8), (4, 0.2)]):
        run = Run.create(Path("runs"), "head_editing", {"model": "org/small", "seed": seed}, str(seed))
        labels = {"part": "test", "heads": 16, "strength": strength, "method": "top heads", "metric": "own_gain"}
        run.finish(pd.DataFrame([labels | {"value": gain, "low": 0, "high": 1, "n": 9}]), pd.DataFrame({"id": [1]}), "")
    assert compare_runs("runs").cells[["value", "n"]].to_numpy().tolist() == [[0.5, 2]]
