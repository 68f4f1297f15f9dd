import json
import re
import shutil
from pathlib import Path

import nbformat
import pandas as pd
import pytest
from matplotlib.figure import Figure

import pluralign
from pluralign import UserError
from pluralign.cli.main import main
from pluralign.lab.api_page import definition, entries, example_of
from pluralign.lab.display import interval_figure, interval_plot
from pluralign.lab.parameters import OpenNotebook, Parameter, experiments, find_experiment, resolve, shipped
from pluralign.lab.run import Run, start_run
from pluralign.lab.runner import repeat_of
from pluralign.lab.site import gather


@pytest.mark.parametrize(
    "kind, text, value",
    [
        *(("bool", "false", False), ("bool", "True", True), ("float", "1e-6", 1e-6), ("int", "1e3", 1000)),
        *(("list[int]", "[1,2]", [1, 2]), ("list[int]", "1, 2", [1, 2]), ("list[int]", 3, [3]), ("list[str]", "", [])),
        *(("list[str]", '["no", "$1,000"]', ["no", "$1,000"]), ("list[str]", "[cot,sft]", ["cot", "sft"])),
        *(("str", "01", "01"), ("int | None", "none", None), ("list[float]", "[1e-6]", [1e-6])),
    ],
)
def test_text_becomes_the_declared_type(kind, text, value):
    converted = Parameter("x", kind, None).convert(text)
    assert converted == value and type(converted) is type(value)


@pytest.mark.parametrize(
    "kind, text", [("bool", "maybe"), ("int", "1.5"), ("float", "nan"), ("list[int]", "[1,"), ("int", True)]
)
def test_text_of_another_type_is_refused(kind, text):
    with pytest.raises(UserError, match="The parameter x takes"):
        Parameter("x", kind, None).convert(text)


@pytest.mark.parametrize("name", experiments())
def test_every_profile_suits_every_experiment_and_cpu_is_the_notebooks_own(name):
    experiment = find_experiment(name)
    assert len({resolve(experiment, profile, {})["model"] for profile in ("smoke", "cpu", "gpu", "paper")}) == 4
    assert resolve(experiment, "cpu", {}) == {
        key: parameter.default for key, parameter in experiment.parameters.items()
    }
    assert all(parameter.help for parameter in experiment.parameters.values())


def test_a_local_settings_file_overrides_the_packaged_one(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    steer, settings = find_experiment("steer"), tmp_path / "settings.ini"
    settings.write_text(
        "[DEFAULT]\nlib_name = other\n[smoke]\nvotes = 9\nrounds = 2\n[mine.steer]\nsft_learning_rate = 1e-6\n"
    )
    assert [resolve(steer, "smoke", given)["votes"] for given in ({}, {"votes": "3"})] == [9, 3]
    assert resolve(steer, "mine", {})["sft_learning_rate"] == 1e-6
    settings.write_text("[smoke]\nvoets = 9\n")
    with pytest.raises(UserError, match="Did you mean 'votes'"):
        resolve(steer, "smoke", {})


def test_a_run_refuses_data_that_changed_and_a_later_format(tmp_path):
    run = Run.create(tmp_path, "steer", {})
    run.uses("data", "mine.csv", hash="a")
    with pytest.raises(UserError, match=r"mine\.csv has changed"):
        run.uses("data", "mine.csv", hash="b")
    run.update(format=3)
    with pytest.raises(UserError, match="later pluralign"):
        Run(run.folder)


def test_a_stage_that_fails_is_not_kept_and_other_inputs_are_another_stage(tmp_path):
    run = Run.create(tmp_path, "steer", {})
    with pytest.raises(ZeroDivisionError):
        run.stage("a", 1, lambda: 1 / 0)
    assert [run.stage("a", inputs, lambda k=k: k) for k, inputs in enumerate([1, 1, 2])] == [0, 0, 2]


def test_a_copied_experiment_keeps_its_profiles_and_overwrites_nothing(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert [main(["copy", "audit"]) for _ in range(2)] == [0, 2]
    assert resolve(find_experiment("audit.ipynb"), "smoke", {}) == resolve(find_experiment("audit"), "smoke", {})


def test_the_site_takes_finished_runs_only(tmp_path):
    done, _ = (Run.create(tmp_path / "runs", "steer", {}, name) for name in ("done", "unfinished"))
    done.finish(pd.DataFrame({"metric": ["a"]}), pd.DataFrame({"id": ["1"]}), "It went well.")
    (tmp_path / "site").mkdir()
    assert gather(tmp_path / "runs", tmp_path / "site", notebooks=False) == ["done"]
    assert "It went well." in json.dumps(nbformat.read(tmp_path / "site/runs/done/index.ipynb", 4))


def test_a_sweeps_points_and_an_edited_copy_have_pages_and_findings(tmp_path):
    published = Path(__file__).parents[1] / "runs" / "audit"
    point = Run(shutil.copytree(published, tmp_path / "runs" / "grid" / "point"))
    point.update(experiment="audit.ipynb", point={"seed": "7"})
    (site := tmp_path / "site").mkdir()
    assert gather(tmp_path / "runs", site, notebooks=False) == ["grid/point"]
    findings = (site / "findings.qmd").read_text()
    assert 'href="runs/grid/point/index.html"' in findings and "seed 7" in findings
    assert "(point/index.ipynb)" in (site / "runs/grid/index.ipynb").read_text()
    assert "fig-alt" in (site / "runs/grid/point/index.ipynb").read_text()


def test_a_rerun_finds_moved_files_from_where_it_is_typed(tmp_path, monkeypatch):
    original = Run.create(tmp_path / "runs", "faithfulness", {})
    original.update(status="finished")
    monkeypatch.chdir(tmp_path)
    Path("a.csv").touch()
    given = repeat_of(original, {"data": "a.csv?split=", "more_data": "aqua,a.csv"}).launch["parameters"]
    assert (given["data"], given["more_data"]) == (f"{tmp_path}/a.csv?split=", ["aqua", f"{tmp_path}/a.csv"])


def test_a_copy_that_is_open_in_jupyterlab_records_its_own_parameters(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    cell = nbformat.v4.new_code_cell("mine: int = 1", metadata={"tags": ["parameters"]})
    nbformat.write(nbformat.v4.new_notebook(cells=[cell]), path := tmp_path / "steer.ipynb")
    record = start_run("steer", {"__session__": str(path), "mine": "2"}).record
    assert (record["experiment"], record["parameters"]) == ("steer.ipynb", {"mine": 2})


def test_a_shared_axis_holds_the_intervals_of_every_panel():
    rows = pd.DataFrame({"method": "sft", "data": ["a", "b"], "value": [1, 9], "low": [0, 8], "high": [2, 10]})
    low, high = interval_figure(rows, "method", "Score", panel="data").axes[1].get_xlim()
    assert low < 0 and high > 10


@pytest.mark.parametrize("earlier", ["tuning_of(run)", "Session(run)"])
def test_no_parameter_is_followed_if_two_cells_build_settings(tmp_path, earlier):
    first = nbformat.v4.new_code_cell("lora_rank: int = 16", metadata={"tags": ["parameters"]})
    cells = [first, *map(nbformat.v4.new_code_cell, [earlier, "run.settings(Grpo)"])]
    nbformat.write(nbformat.v4.new_notebook(cells=cells), path := tmp_path / "mine.ipynb")
    assert not OpenNotebook(find_experiment(str(path)), {"lora_rank": 16}).editable


def test_a_dozen_models_each_get_a_style_of_their_own():
    rows = pd.DataFrame({"model": list("abcdefghijkl"), "group": "all", "value": 0.5, "low": 0.4, "high": 0.6})
    interval_plot(ax := Figure().subplots(), rows, "group", ["all"], "model", rows.model)
    assert len({(line.get_marker(), line.get_color()) for line in ax.lines}) == 12


def test_the_site_keeps_every_word_of_every_notebook_and_its_links_lead_somewhere(tmp_path):
    gather(shipped() / "runs", tmp_path, notebooks=True)
    (tmp_path / "reference.qmd").touch()
    sources = [
        path
        for path in shipped().glob("nbs/**/*.ipynb")
        if not re.search(r"/experiments/|/\.", str(path.relative_to(shipped())))
    ]
    assert len(sources) > 100
    for source in sources:
        page = tmp_path / source.relative_to(shipped() / "nbs")
        shown = "\n".join("".join(cell["source"]) for cell in json.loads(page.read_text())["cells"])
        texts = ["".join(c["source"]) for c in json.loads(source.read_text())["cells"] if c["cell_type"] == "markdown"]
        title, quoted, *paragraphs = "\n\n".join(texts).split("\n\n")
        assert title.startswith("# ") and quoted.startswith("> ") and all(text in shown for text in paragraphs), source
        for link in re.findall(r"\]\((?!https?:)([\w./-]+)[#)]", "\n".join(texts)):
            assert (page.parent / link).exists(), f"{source.name} links to {link}"


def test_a_link_to_a_section_finds_its_heading():
    def prose(path):
        return "\n".join(cell.source for cell in nbformat.read(path, 4).cells if cell.cell_type == "markdown")

    texts = {path.resolve(): prose(path) for path in shipped().glob("nbs/**/*.ipynb") if "/." not in str(path)}
    broken = []
    for path, text in texts.items():
        for file, anchor in re.findall(r"\]\(([\w./-]+\.ipynb)?#([\w.-]+)\)", text):
            headings = re.findall(r"^##+ (.*)", texts[(path.parent / file).resolve() if file else path], re.MULTILINE)
            if anchor not in [re.sub(r"[^\w .-]", "", heading.lower()).replace(" ", "-") for heading in headings]:
                broken.append(f"{path.parent.name}/{path.name}: {file}#{anchor}")
    assert not broken


def test_every_public_name_has_a_signature_and_an_example():
    listed = entries()
    assert {entry.name for entry in listed if entry.package == "pluralign"} == set(pluralign.__all__)
    assert all(entry.name in definition(entry.name, entry.notebook)[0] for entry in listed)
    assert not [entry.name for entry in listed if not example_of(entry, listed)]
