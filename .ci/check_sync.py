"""Fail unless the notebooks are clean and the package is exactly their export. The working tree is not touched."""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]


def sources(root: Path) -> dict[Path, bytes]:
    paths = [*root.glob("nbs/**/*.ipynb"), *root.glob("pluralign/**/*.py")]
    skipped = {".ipynb_checkpoints", "runs"}
    return {
        path.relative_to(root): path.read_bytes() for path in paths if not skipped & {*path.relative_to(root).parts}
    }


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        fresh = Path(folder)
        shutil.copy(ROOT / "pyproject.toml", fresh)
        shutil.copytree(ROOT / "nbs", fresh / "nbs", ignore=shutil.ignore_patterns(".*", "runs"))
        for command in ("nbdev-clean", "nbdev-export"):
            subprocess.run([Path(sys.executable).with_name(command)], cwd=fresh, check=True)
        ours, expected = sources(ROOT), sources(fresh)
    problems = [
        f"{path}: {'out of date' if path in expected else 'no notebook exports it, so delete it'}"
        for path in sorted({*ours, *expected})
        if ours.get(path) != expected.get(path)
    ]
    if problems:
        sys.exit("\n".join([*problems, "Edit the notebooks, not the package, and then run `make export`."]))
    print(f"The notebooks and their export agree ({len(ours)} files).")


if __name__ == "__main__":
    main()
