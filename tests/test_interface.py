"""What the user docs of 0.1 show keeps working, unless the changelog gives the upgrade step."""

from importlib import import_module
from pathlib import Path

import pytest
import yaml

from pluralign.lab.parameters import experiments

RELEASED = yaml.safe_load((Path(__file__).parent / "fixtures/format1/interface.yaml").read_text(encoding="utf-8"))
CHANGELOG = (Path(__file__).parents[1] / "CHANGELOG.md").read_text(encoding="utf-8")


@pytest.mark.parametrize("module", RELEASED["names"])
def test_a_documented_name_still_imports(module):
    gone = [name for name in RELEASED["names"][module].split() if not hasattr(import_module(module), name)]
    assert not [name for name in gone if f"`{module}.{name}`" not in CHANGELOG]


@pytest.mark.parametrize("experiment", RELEASED["parameters"])
def test_an_experiment_keeps_its_parameters(experiment):
    gone = set(RELEASED["parameters"][experiment].split()) - set(experiments()[experiment].parameters)
    assert not [name for name in gone if f"`{experiment} -p {name}`" not in CHANGELOG]
