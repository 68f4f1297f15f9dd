"""Grids, sweeps here and through submitit, and the comparison across runs."""

import json
import shutil
import signal
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import pytest
import submitit
from scipy import stats
from toy import notes, until, write_toy

from pluralign import UserError
from pluralign.cli.main import main
from pluralign.lab.parameters import experiments
from pluralign.lab.run import Run
from pluralign.stats.comparisons import mean_rows
from pluralign.sweep.comparison import compare, write_summary
from pluralign.sweep.grid import Sweep, grids, parse_grid, read_grid
from pluralign.sweep.launching import Slurm

STEER = "experiment: steer\nprofile: smoke\n"


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_toy(tmp_path)


def test_values_take_their_parameters_types():
    text = "grid: {sft_learning_rate: [1e-6], lora: [no], data: [no], methods: [[cot, sft]]}\nslurm: {time: 12:00:00}"
    grid = parse_grid(STEER + text)
    (point,) = grid.points()
    assert [point.parameters[key] for key in point.labels] == [1e-6, False, "no", ["cot", "sft"]]
    assert Slurm(grid.slurm).minutes == 720


@pytest.mark.parametrize(
    "text, message",
    [
        ("seed: [0]", "Did you mean 'seeds'"),
        ("seeds: 3", "seeds takes a list"),
        ("seeds: [1, 1]", "Two values of seed"),
        ("grid: {seed: [0, 1]}", "under `seeds`"),
        ("grid: {lora_rnk: [4]}", "Did you mean 'lora_rank'"),
        ("grid: {lora_rank: 4}", "a list of values"),
        ("grid: {lora_rank: [4, many]}", "'many' is not one"),
        ("grid: {lora_rank: [4], lora_rank: [8]}", "lora_rank twice"),
        ("grid: {size: {small: 4}}", "its parameters"),
        ("grid: {size: {small: {lora_rank: 16}, usual: {}}}", "the same parameters"),
        ("parameters: {lora_rank: 4}\ngrid: {size: {small: {lora_rank: 2}}}", "lora_rank in 2 places"),
        ("grid: {lora_rank: [4, 8]}\nbaseline: {lora_rank: 16}", "value on the axis lora_rank '16'"),
        ("grid: {split_seed: [0, 1]}\nbaseline: {split_seed: 0}", "cannot be the baseline"),
        ("grid: [", "not YAML"),
    ],
)
def test_a_mistake_in_a_grid_is_named(text, message):
    with pytest.raises(UserError, match=message):
        parse_grid(STEER + text).points()


@pytest.mark.parametrize(
    "options, message",
    [
        ([], "needs a time limit"),
        (["time=soon"], "needs a time limit"),
        (["time=2"], "leaves no time"),
        (["time=60", "nodes=2"], "one node"),
        (["time=60", "parallel=0"], "is a count"),
        (["gpu"], "key=value"),
    ],
)
def test_a_mistake_in_slurms_options_is_named(capsys, options, message):
    assert main(["run", "toy.ipynb", "--slurm", *options]) == 2
    assert message in capsys.readouterr().err and not Path("runs").exists()


@pytest.mark.parametrize("name", grids())
def test_a_shipped_grid_suits_its_experiment_and_its_metrics(name):
    grid = read_grid(name)
    assert grid.points()
    columns = pd.read_csv(Path(__file__).parent / "fixtures" / "smoke" / f"{grid.experiment}.csv.gz").columns
    assert {*grid.show, *grid.baseline} <= {*columns, *grid.grid}


@pytest.mark.parametrize("name", experiments())
def test_every_experiment_has_one_cell_of_checks(name):
    cells = json.loads(experiments()[name].path.read_text())["cells"]
    assert sum("checks" in cell["metadata"].get("tags", []) for cell in cells) == 1


def finished(text, rows_of, metric="accuracy"):
    """A sweep whose points have the metrics `rows_of(parameters)`; None leaves one unfinished."""
    sweep = Sweep(parse_grid(STEER + text), "sweep")
    for point, run in zip(sweep.points, sweep.prepare(sweep.points), strict=True):
        if (rows := rows_of(point.parameters)) is not None:
            own = pd.DataFrame(rows).assign(metric=metric, n=5)
            run.finish(own.assign(low=own.value - 0.2, high=own.value + 0.2), pd.DataFrame(), "")
    return sweep


def test_differences_are_paired_by_seed_and_by_the_other_axes():
    values = np.random.default_rng(0).random((2, 3, 4))  # rank, shots, seed

    def rows_of(p):
        missing = (p["lora_rank"], p["shots"], p["seed"]) == (1, 2, 0)
        return None if missing else [{"value": values[p["lora_rank"] - 1, p["shots"], p["seed"]]}]

    text = "grid: {lora_rank: [1, 2], shots: [1, 2]}\nseeds: [0, 1, 2, 3]\nbaseline: {lora_rank: 1.0}"
    shown = compare(finished(text, rows_of, "words")).shown  # the interval of a share would be clipped
    for shots, seeds in {1: slice(4), 2: slice(1, 4)}.items():
        row, (theirs, ours) = shown.loc["2", str(shots)], values[:, shots]
        paired = stats.ttest_rel(ours[seeds], theirs[seeds]).confidence_interval()
        alone = stats.ttest_1samp(ours, 0).confidence_interval()
        assert row.difference_high - row.difference_low == pytest.approx(np.hypot(np.ptp(paired), 0.4 * 2**0.5), 1e-3)
        assert row.high - row.low == pytest.approx(np.hypot(np.ptp(alone), 0.4), 1e-3)
        assert (row.n, row.difference_n) == (4, len(ours[seeds]))
    assert shown.loc["1"].difference_value.isna().all()


def test_one_seed_keeps_the_runs_interval_and_a_baseline_may_be_a_method():
    rows = [{"method": "sft", "value": 0.5, "data": "a_1"}, {"method": "=$5 & $6", "value": 0.7, "data": "b"}]
    sweep = finished("grid: {data: [x, y]}\nbaseline: {method: sft}", lambda _: [{**r, "data": "x"} for r in rows])
    table = write_summary(sweep).markdown()
    assert "**0.700**† [0.500, 0.900]" in table and "+0.200 [-0.083, +0.483]†" in table and "for one seed" in table
    assert r"=\$5 \& \$6" in Path("sweep/summary.tex").read_text() and ",'=$5" in Path("sweep/summary.csv").read_text()
    shutil.rmtree("sweep")
    assert compare(finished("grid: {data: [x, y]}", lambda _: rows)).shown.index.names[-1] == "data tested"


def test_seeds_that_agree_keep_the_items_uncertainty():
    (row,) = compare(finished("seeds: [0, 1, 2]", lambda _: [{"value": 0.23}])).shown.itertuples()
    assert (row.low, row.high, row.interval) == (pytest.approx(0.03), pytest.approx(0.43), "items and seeds")


@pytest.mark.parametrize("shared", [True, False])
def test_a_difference_is_paired_where_the_items_are_shared(shared):
    sweep = Sweep(parse_grid(STEER + "grid: {lora_rank: [1, 2]}\nseeds: [0, 1]\nbaseline: {lora_rank: 1}"), "sweep")
    for point, run in zip(sweep.points, sweep.prepare(sweep.points), strict=True):
        rank, ids = point.parameters["lora_rank"], np.arange(100)
        items = pd.DataFrame({"id": ids + 100 * rank * (not shared), "cluster": ids, "accuracy": ids < 40 + 10 * rank})
        metrics = pd.DataFrame(mean_rows(items.set_index(["id", "cluster"]), method="sft"))
        run.finish(metrics, pd.concat([items.assign(method="sft"), items.assign(method="direct", accuracy=False)]), "")
    row = compare(sweep).shown.loc["2"]
    assert row.difference_value == pytest.approx(0.1) and row.difference_shared == (row.difference_low > 0) == shared


def test_finished_points_are_not_reused_once_their_data_has_changed(capsys):
    rows = "".join(f"Question {k}?,yes,no,{'AB'[k % 2]},group {k % 3}\n" for k in range(40))
    Path("mine.csv").write_text("question,option_a,option_b,answer,perspective\n" + rows)
    sweep = finished(text := "parameters: {data: mine.csv, methods: direct}", lambda _: [{"value": 1}])
    sweep.run_of(sweep.points[0]).uses("data", "mine.csv", hash="as it was then")
    Path("mine.yaml").write_text(STEER + text)
    assert main(["sweep", "mine.yaml", "--runs", ".", "--name", "sweep"]) == 2
    assert "mine.csv has changed since" in capsys.readouterr().err


def test_the_figure_has_a_panel_for_each_metric_and_names_only_what_differs():
    sweep = Sweep(parse_grid(STEER + "grid: {model: [a/small, b/large]}\nshow: {metric: [lean, words]}"), "sweep")
    rows = pd.DataFrame({"metric": ["lean", "lean", "words"], "group": ["left", "right", ""], "data": ["x", "x", "y"]})
    for run in sweep.prepare(sweep.points):
        run.finish(rows.assign(value=[1, 2, 30], low=0, high=40, n=5), pd.DataFrame(), "")
    lean, words = compare(sweep).figure().axes
    assert [label.get_text() for label in lean.get_yticklabels()] == ["left", "right", "all"]
    assert (lean.get_title(), words.get_title()) == ("lean, x", "words, y")
    assert [(line.get_label(), list(line.get_xdata())) for line in lean.lines] == [("small", [1, 2]), ("large", [1, 2])]


def test_a_mistake_in_what_to_show_is_named_and_costs_no_run():
    sweep = finished("seeds: [0]", lambda _: [{"value": 1, "method": "sft"}])
    for show, message in [({"metric": "acuracy"}, "mean 'accuracy'"), ({"methd": "sft"}, "mean 'method'")]:
        again = Sweep(replace(sweep.grid, show=show), sweep.folder)
        assert not again.unfinished()
        with pytest.raises(UserError, match=message):
            compare(again)


def test_a_point_is_found_without_its_work_folder(tmp_path):
    sweep = finished(f"parameters: {{data: {tmp_path / 'mine.csv'}}}", lambda _: [{"value": 1}])
    shutil.rmtree(sweep.run_of(sweep.points[0]).work)
    assert not Sweep(sweep.grid, sweep.folder).unfinished()


def test_a_mistake_in_the_last_point_starts_none(capsys):
    Path("mine.yaml").write_text(STEER + "grid: {data: [dilemmas, shopers]}\nparameters: {device: cuda}")
    assert main(["sweep", "mine.yaml", "--slurm", "time=60"]) == 2
    error = capsys.readouterr().err.splitlines()[-1]
    assert "At data=shopers" in error and "Did you mean 'shoppers'" in error and not Path("runs").exists()


def test_a_sweep_goes_on_past_a_failure_and_pays_for_nothing_twice(capsys):
    Path("mine.yaml").write_text("experiment: toy.ipynb\ngrid: {rate: [1, 3e0]}\nbaseline: {rate: 1}")
    Path("break 1.0 0").touch()
    assert main(["sweep", "mine.yaml"]) == 1
    assert "failed with RuntimeError: out of luck" in capsys.readouterr().out
    assert pd.read_csv("runs/mine/summary.csv").rate.tolist() == [3]
    Path("break 1.0 0").unlink()
    assert main(["sweep", "mine.yaml"]) == 0
    assert "+2.000" in capsys.readouterr().out
    assert notes("paid") == notes("began") == ["1.0 0", "3.0 0"]
    assert Path("runs/mine/summary.pdf").read_bytes().startswith(b"%PDF")


def test_sigterm_reaches_every_point_under_way():
    Path("mine.yaml").write_text("experiment: toy.ipynb\nparameters: {hold: true}\nseeds: [0, 1, 2]")
    process = subprocess.Popen([Path(sys.executable).with_name("pluralign"), "sweep", "mine.yaml", "--workers", "2"])
    try:
        until(lambda: len(notes("began")) == 2)
    finally:
        process.terminate()
    assert process.wait() == 143 and notes("saved") == notes("began") == ["0.1 0", "0.1 1"]
    assert {Run(path.parent).record["status"] for path in Path("runs/mine").glob("*/run.json")} == {"running"}


def test_a_pre_empted_task_saves_and_is_requeued(monkeypatch):
    jobs = []

    class Local(submitit.LocalExecutor):
        def submit_array(self, tasks):
            jobs.extend(submitted := super().submit_array(tasks))
            return submitted

    def executor(self, logs, name):
        local = Local(logs)
        local.update_parameters(timeout_min=60)
        return local

    monkeypatch.setattr(Slurm, "executor", executor)
    monkeypatch.setattr(Slurm, "alive", lambda _: {job.job_id for job in jobs if not job.done()})
    Path("mine.yaml").write_text("experiment: toy.ipynb\nparameters: {hold: true}\nslurm: {time: 60}")
    try:
        assert main(["sweep", "mine.yaml", "--no-wait", "--slurm"]) == 0
        until(lambda: notes("began"))
        assert main(["sweep", "mine.yaml", "--no-wait", "--slurm"]) == 0 and len(jobs) == 1
        (task,) = psutil.Process(int(jobs[0].job_id)).children()
        task.send_signal(signal.SIGUSR2)
        until(lambda: len(notes("began")) == 2)
    finally:
        Path("go").touch()
    until(jobs[0].done)
    assert notes("saved") == notes("paid") == ["0.1 0"]
    assert pd.read_csv("runs/mine/summary.csv").value.tolist() == [0.1]  # the task wrote it
