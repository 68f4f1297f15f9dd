import gc
import os
import sys
import traceback
from base64 import b64encode
from pathlib import Path

import nbformat
import pytest
from hypothesis import settings
from IPython.core.formatters import DisplayFormatter
from nbformat.v4 import new_output
from papermill.engines import Engine, papermill_engines

os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
os.environ["HF_HUB_OFFLINE"] = "1"  # no test needs a network
settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=40)
settings.load_profile("seeded")


@pytest.fixture(scope="module", autouse=True)
def quick_collections():
    """Each training collects garbage, and would look through all that the libraries have imported and cached."""
    gc.collect()
    gc.freeze()


@pytest.fixture(scope="session", autouse=True)
def own_cache(tmp_path_factory):
    """No test reads scores that another version of the code has cached."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PLURALIGN_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def lm():
    from pluralign import load_lm

    return load_lm("tiny", device="cpu")


@pytest.fixture
def public_data():
    if not os.environ.get("PLURALIGN_DATA"):
        pytest.skip("needs public data: set PLURALIGN_DATA to a folder that holds it")
    return Path(os.environ["PLURALIGN_DATA"])


@pytest.fixture
def no_kernel(monkeypatch):
    """Experiments run in this process, which saves their imports. `test_cli` and `test_sweep` use real kernels."""
    formatter, outputs = DisplayFormatter(), []

    def display(thing, raw=False, metadata=None):
        data, own = (thing, {}) if raw else formatter.format(thing)
        data = {kind: b64encode(x).decode() if isinstance(x, bytes) else x for kind, x in data.items()}
        outputs.append(new_output("display_data", data, metadata=own | (metadata or {})))

    class Here(Engine):
        @classmethod
        def execute_managed_notebook(cls, manager, *_, **__):
            names = {"__name__": "__main__"}
            monkeypatch.setattr(sys, "__stderr__", sys.stderr)  # where a run sends its progress
            for cell in (cell for cell in manager.nb.cells if cell.cell_type == "code"):
                outputs.clear()
                try:
                    exec(cell.source, names)
                except Exception as error:
                    lines = traceback.format_exception(error)
                    cell.outputs = [new_output("error", ename=type(error).__name__, evalue=str(error), traceback=lines)]
                    return
                cell.outputs = list(outputs)

    monkeypatch.setattr("pluralign.lab.display.display", display)
    monkeypatch.setitem(papermill_engines._engines, None, Here)


@pytest.fixture
def open_notebook(tmp_path, monkeypatch):
    """An experiment as in JupyterLab: its namespace, with the `smoke` values, and a way to run its code cells."""
    from pluralign.lab.parameters import find_experiment, resolve

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("pluralign.lab.display.display", lambda *_, **__: None)

    def opened(name, **changes):
        experiment = find_experiment(name)
        names = resolve(experiment, "smoke", changes)
        cells = [cell.source for cell in nbformat.read(experiment.path, 4).cells if cell.cell_type == "code"][1:]

        def run_cells(*marks):
            for source in cells:
                if not marks or any(mark in source for mark in marks):
                    exec(source, names)

        return names, run_cells

    return opened


@pytest.fixture
def no_data(monkeypatch, tmp_path):
    """An empty data folder and an empty cache."""
    monkeypatch.setenv("PLURALIGN_DATA", str(tmp_path / "data"))
    monkeypatch.setenv("PLURALIGN_CACHE", str(tmp_path / "cache"))
    return tmp_path / "data"


@pytest.fixture
def run(tmp_path, monkeypatch):
    """An empty run, in a working folder of its own."""
    from pluralign.lab.run import Run

    monkeypatch.chdir(tmp_path)
    return Run.create(
        tmp_path / "runs", "overton", {"data": "my data.csv", "methods": [], "scorer": "words", "seed": 3}
    )
