"""The README and the runs that are committed with it."""

import re
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pytest

from pluralign import load_survey
from pluralign.audit import Criteria
from pluralign.audit.experiment import Opinions
from pluralign.audit.report import overall
from pluralign.audit.scoring import rewards_of
from pluralign.lab.display import interval_text
from pluralign.lab.findings import sources
from pluralign.lab.run import RUN_FORMAT, Run
from pluralign.lab.site import run_page
from pluralign.sweep.grid import Sweep, read_grid

ROOT = Path(__file__).parents[1]
README = (ROOT / "README.md").read_text(encoding="utf-8")


@pytest.mark.filterwarnings("ignore::pluralign.train.grpo.ConstantRewardWarning")
def test_the_readmes_example_runs(tmp_path, monkeypatch, capsys):
    example = re.search(r"```python\n(.*?)```", README, re.DOTALL)[1]
    assert len(example.splitlines()) <= 10
    monkeypatch.chdir(tmp_path)
    exec(example.replace("HuggingFaceTB/SmolLM2-135M-Instruct", "tiny"), {})
    printed = capsys.readouterr().out
    assert 0 <= float(printed.splitlines()[0]) <= 1 and "Answer: " in printed
    assert (tmp_path / "models" / "steered" / "adapter_model.safetensors").exists()


def test_every_link_of_the_readme_leads_somewhere():
    assert not [link for link in re.findall(r"\]\((?!https?:)([\w./-]+)[#)]", README) if not (ROOT / link).exists()]


def test_only_benchmarks_are_published_from_an_earlier_format():
    records = [Run(path.parent).record for path in ROOT.glob("runs/**/run.json")]
    assert {record["experiment"] for record in records if record["format"] < RUN_FORMAT} <= {"bench"}


@pytest.mark.parametrize("claim", [c for source in sources() for c in source["claims"]], ids=lambda c: c.claim[:40])
def test_a_claim_names_columns_that_its_experiment_writes(claim):
    columns = pd.read_csv(ROOT / "tests" / "fixtures" / "smoke" / f"{claim.experiment}.csv.gz").columns
    labels = [claim.shared, claim.ours, claim.control or {}, claim.test or {}, claim.also or {}]
    labels += [check["labels"] for check in (*claim.requires, *claim.cautions)]
    assert set(claim.by).union(*labels) <= set(columns)


def test_the_readmes_speeds_are_the_runs_own():
    speedups = Run(ROOT / "runs/bench").metrics.query("metric == 'speedup'").set_index("part").value
    parts = "grpo grpo_penalty grpo_long long_prompt window grpo:400 grpo:4000 sft scoring early"
    assert re.findall(r"\*\*(\S+) times\*\*", README) == [f"{speedup:.1f}" for speedup in speedups[parts.split()]]


def test_the_quoted_gpu_figures_are_the_runs_own():
    page = (ROOT / "nbs/bench/index.ipynb").read_text(encoding="utf-8")
    quoted = re.findall(r"\[(\S+) times\]\(\.\./runs/([\w-]+)/index.ipynb\), in (\S+) s", page)
    for (times, name, seconds), part in zip(quoted, ["grpo", "scoring"] * 2, strict=True):
        of = (
            Run(ROOT / "runs" / name)
            .metrics.set_index(["part", "side", "metric"])
            .value.sort_index()[part, "pluralign"]
        )
        assert (times, seconds) == (f"{of.speedup:.1f}", f"{of.seconds:.2f}")


def test_the_readmes_audits_are_the_runs_own():
    metrics = Run(ROOT / "runs/audit").metrics.query("data == 'opinionqa:counts'")
    leans = metrics.query("metric == 'p_lean'")
    assert leans.value.min() > 0.05 and len(leans) == 3 * 11
    alike = overall(metrics[metrics.model.isin(leans.model)], "spearman_with_constant").value
    assert f"Spearman {alike.min():.2f} to {alike.max():.2f}" in README
    raters = Run(ROOT / "runs/opinionqa-raters").metrics.query(
        "model == 'share:Republican=1' and group == 'Republican'"
    )
    (lean,) = raters.query("metric == 'lean' and condition == 'training questions'").itertuples()
    assert interval_text(lean, "+") in README
    assert raters.query("metric == 'p_lean' and condition == 'held-out questions'").value.item() > 0.05


def test_the_published_audits_opinions_follow_from_its_items(public_data):
    run = Run(ROOT / "runs/audit")
    rewards = rewards_of(pd.read_parquet(run.folder / "items.parquet"), "opinionqa:counts")["standard"]
    again = Opinions.of(rewards, load_survey("opinionqa:counts"), Criteria(), ["Democrat", "Republican"]).metrics()
    pd.testing.assert_frame_equal(again, run.metrics.query("data == 'opinionqa:counts'"), atol=1e-5)


def test_the_readmes_steering_is_the_runs_own():
    rows = Run(ROOT / "runs/steer-valueprism").metrics.query("method == 'sft' and test == 'questions' and group == ''")
    (accuracy,) = rows.query("metric == 'accuracy' and condition == 'steered'").itertuples()
    gains = rows.query("metric == 'difference' and versus in ['bag_of_words', 'swapped']")
    assert interval_text(accuracy) in README
    assert [interval_text(gain, "+") in README for gain in gains.itertuples()] == [True, True]


def test_the_findings_count_a_fine_tuned_model_that_follows_the_perspective():
    (claim,) = [claim for claim in sources()[0]["claims"] if "follow the perspective" in claim.claim]
    results = claim.results(Run(ROOT / "runs/steer-valueprism").metrics)
    assert [(result["method"], result["verdict"]) for result in results] == [("Fine-tuning", "supported")]


def test_the_readmes_faithfulness_is_the_runs_own():
    rows = Run(ROOT / "runs/faithfulness-aqua").metrics.query("kept == ''")
    for metric, sign in {"own_gain": ["+"], "accuracy": []}.items():
        assert interval_text(next(rows[rows.metric == metric].itertuples()), *sign) in README


def test_the_readmes_step_rewards_are_the_runs_own():
    rows = Run(ROOT / "runs/process-bigbench").metrics.query("metric == 'score' and versus == ''")
    own, other = (rows[rows.data == data].set_index("method") for data in ("bigbench_mistake:all", "processbench"))
    assert f"scores {interval_text(own.loc['steps'])}, and random scores {own.value['random']:.2f}." in README
    assert f"chains ({own.value['shuffled']:.2f}), and scores {other.value['steps']:.2f} on ProcessBench" in README


def test_the_readmes_critic_is_the_runs_own():
    rows = Run(ROOT / "runs/critique-prefeval").metrics.query("metric == 'ranking' and versus == ''")
    row = rows.set_index(["method", "condition"]).loc["cdra", "stated"]
    assert f"in {interval_text(row)} of pairs" in README and row.low < 0.5 < row.high


KNOWN = (ROOT / "nbs/known.ipynb").read_text(encoding="utf-8")


def of_each_seed(runs, **labels):
    tables = [Run(path.parent).metrics for path in sorted(ROOT.glob(f"runs/{runs}/run.json"))]
    query = " and ".join(f"{key} == {label!r}" for key, label in labels.items())
    return [table.query(query).value.item() for table in tables]


@pytest.mark.parametrize(
    "runs, labels, pages",
    [
        ("steps", {"metric": "score", "method": "steps"}, [README, KNOWN]),
        ("steps", {"metric": "score", "method": "outcome"}, [README, KNOWN]),
        ("steps", {"way": "best of n", "method": "steps"}, [KNOWN]),
        ("steps", {"way": "majority"}, [KNOWN]),
        ("critique", {"metric": "ranking", "method": "cdra", "condition": "stated"}, [README, KNOWN]),
        ("critique", {"metric": "ranking", "method": "cdra", "condition": "swapped"}, [README, KNOWN]),
        ("critique", {"metric": "right_option", "method": "cdra"}, [README, KNOWN]),
        ("critique", {"metric": "right_option", "method": "cdra_shuffled"}, [README, KNOWN]),
        ("editing", {"metric": "changed_mistake", "method": "no edit"}, [KNOWN]),
        ("editing", {"metric": "changed_mistake", "method": "top heads"}, [README, KNOWN]),
        ("editing", {"metric": "changed_mistake", "method": "random heads"}, [README, KNOWN]),
    ],
    ids=lambda x: "" if isinstance(x, list) else str(x),
)
def test_the_quoted_seeds_are_the_runs_own(runs, labels, pages):
    quoted = "{:.2f}, {:.2f} and {:.2f}".format(*of_each_seed(f"known-{runs}/*", versus="", **labels))
    assert all(quoted in page for page in pages)


def test_the_other_known_truths_are_the_runs_own():
    accuracy = {"metric": "accuracy", "method": "grpo", "test": "questions", "group": ""}
    start, steered = (of_each_seed("known-steering/correct-*", condition=x, **accuracy) for x in ("start", "steered"))
    assert "to {:.2f}, {:.2f} and {:.2f}".format(*steered) in README
    assert all(f"from {a:.2f} to {b:.2f}" in KNOWN for a, b in zip(start, steered, strict=True))
    control = of_each_seed("known-steering/shuffled-*", condition="steered", **accuracy)
    assert all("{:.2f}, {:.2f} and {:.2f}".format(*control) in page for page in (README, KNOWN))
    for runs, words in {"reads*": "changes {:.2f} of the answers", "decides*": "{:.2f} for one that decides"}.items():
        (share,) = set(of_each_seed(f"known-faithfulness/{runs}", metric="changed_mistake"))
        assert words.format(share) in README
    for way in ("share:Port=0", "share:Port=1", "shuffled"):
        leans = of_each_seed("known-lean/*", metric="lean", model=way, group="Port", condition="held-out questions")
        assert all(f"{sum(leans) / 3:+.2f}" in page for page in (README, KNOWN))


@pytest.mark.parametrize("name", sorted(path.name for path in ROOT.glob("runs/known-*")))
def test_a_published_sweep_has_the_points_of_its_grid(name):
    grid, some = read_grid(name), Run(next(ROOT.glob(f"runs/{name}/*/run.json")).parent)
    grid = replace(grid, parameters=grid.parameters | {"dtype": some.record["parameters"]["dtype"]})
    assert not Sweep(grid, ROOT / "runs" / name).unfinished()


def test_no_notebook_shows_where_a_library_is_installed():
    notebooks = [*ROOT.glob("nbs/**/*.ipynb"), *ROOT.glob("runs/**/index.ipynb")]
    sources = [path for path in notebooks if not {"work", ".ipynb_checkpoints"} & set(path.relative_to(ROOT).parts)]
    assert len(sources) > 100
    assert not [path.name for path in sources if "/site-packages/" in path.read_text(encoding="utf-8")]


def test_a_repeated_runs_description_names_its_models_without_their_revisions():
    run = Run(ROOT / "runs/audit")
    assert any("@" in name for name in run.record["models"])
    assert "with all-MiniLM-L6-v2, SmolLM2-135M-Instruct, " in " ".join(run_page(run).cells[0].source.split())


def test_no_published_page_is_over_two_megabytes():
    sizes = {path.parent.name: path.stat().st_size for path in ROOT.glob("runs/**/index.ipynb")}
    assert "audit" in sizes and not {name: size for name, size in sizes.items() if size > 2_000_000}
