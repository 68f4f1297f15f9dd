"""Open each experiment in JupyterLab, with the smoke profile's values, and choose Run All. Exits 1 if one fails.

Give experiments' names to check only those. With $SCREENSHOTS set to a folder, each page's picture is saved there.
"""

import os
import secrets
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import nbformat
from playwright.sync_api import sync_playwright

from pluralign.core.files import read_json, write_json
from pluralign.lab.parameters import experiments, resolve

ERROR = ".jp-OutputArea-output[data-mime-type='application/vnd.jupyter.error'], .jp-OutputArea-output .ansi-red-fg"


def write_copy(experiment, folder):
    notebook = nbformat.read(experiment.path, as_version=4)
    (cell,) = (cell for cell in notebook.cells if "parameters" in cell.metadata.get("tags", []))
    cell.source = "\n".join(f"{name} = {value!r}" for name, value in resolve(experiment, "smoke", {}).items())
    nbformat.write(notebook, folder / experiment.path.name)


@contextmanager
def jupyterlab(folder):
    """The address and token of a server for `folder`, with settings of its own."""
    token, home = secrets.token_hex(), folder / ".jupyter"
    whole_pages = home / "lab/user-settings/@jupyterlab/notebook-extension/tracker.jupyterlab-settings"
    write_json(whole_pages, {"windowingMode": "none"})
    env = {"JUPYTER_CONFIG_DIR": str(home), "JUPYTER_RUNTIME_DIR": str(home / "runtime"), "JUPYTER_TOKEN": token}
    command = [sys.executable, "-m", "jupyterlab", "--no-browser", "--ip=127.0.0.1", "--log-level=ERROR"]
    command += [
        "--LabApp.news_url=None",
        "--LabApp.extension_manager=readonly",
        *["--allow-root"] * (os.geteuid() == 0),
    ]
    command += ["--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate"]
    with subprocess.Popen(command, cwd=folder, env=os.environ | env) as server:
        try:
            while not (found := [path for path in home.glob("runtime/jpserver-*.json") if path.stat().st_size]):
                assert server.poll() is None, "JupyterLab did not start."
                time.sleep(0.5)
            yield f"http://127.0.0.1:{read_json(found[0])['port']}", token
        finally:
            server.terminate()


def finished(folder, name):
    return any(read_json(path)["status"] == "finished" for path in folder.glob(f"runs/{name}-*/run.json"))


def run_all(page, folder, name):
    """What is wrong with the open notebook after Run All, if anything."""
    page.wait_for_selector(".jp-Notebook-ExecutionIndicator[data-status='idle']")
    page.get_by_role("menuitem", name="Run", exact=True).click()
    page.get_by_text("Run All Cells", exact=True).click()
    deadline = time.monotonic() + 600
    while not finished(folder, name):
        if page.locator(ERROR).count() or time.monotonic() > deadline:
            return page.locator(".jp-OutputArea-output").last.inner_text()[-500:] or "it did not finish"
        page.wait_for_timeout(1000)
    page.wait_for_timeout(1000)
    shown = [page.locator(f".jp-OutputArea {tag}").count() for tag in ("img", "table")]
    print(f"{name}: {shown[0]} figures, {shown[1]} tables", flush=True)
    return "" if all(shown) else "it shows no figure or no table"


def main(names):
    chromium = shutil.which("chromium") or sys.exit("Install Chromium, as with `apt-get install chromium`.")
    faults, known = [], experiments()
    with (
        tempfile.TemporaryDirectory() as scratch,
        jupyterlab(folder := Path(scratch)) as (address, token),
        sync_playwright() as tools,
    ):
        browser = tools.chromium.launch(executable_path=chromium)
        for name in names or known:
            write_copy(known[name], folder)
            page = browser.new_page(viewport={"width": 1280, "height": 900})
            page.set_default_timeout(120_000)
            page.goto(f"{address}/lab/workspaces/{name.replace('_', '-')}/tree/{name}.ipynb?token={token}")
            if fault := run_all(page, folder, name):
                faults.append(f"{name}: {fault}")
            if pictures := os.environ.get("SCREENSHOTS"):
                page.set_viewport_size({"width": 1280, "height": 9000})
                page.locator(".jp-Cell").first.scroll_into_view_if_needed()
                page.screenshot(path=Path(pictures) / f"{name}.png")
            for session in page.request.get(f"{address}/api/sessions?token={token}").json():
                page.request.delete(f"{address}/api/sessions/{session['id']}?token={token}")
            page.close()
    sys.exit("\n".join(faults) or 0)


if __name__ == "__main__":
    main(sys.argv[1:])
