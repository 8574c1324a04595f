"""The conda environments ask for what pyproject.toml does."""

import re
import tomllib
from pathlib import Path

import pytest
import yaml
from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet

ROOT = Path(__file__).parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
EXTRAS = {"environment.yml": ["anndata", "cluster", "cuda13"], "binder/environment.yml": ["anndata", "cluster"]}
CONDA_NAMES = {"cupy-cuda13x": "cupy", "isal": "python-isal", "matplotlib": "matplotlib-base"}
CONDA_ONLY = {"python", "pip", "cuda-version"}


def read(file):
    return yaml.safe_load((ROOT / file).read_text(encoding="utf-8"))


def listed(file):
    """Each package's version limits, whether conda or pip installs it."""
    entries = read(file)["dependencies"]
    lines = [line for entry in entries for line in (entry["pip"] if isinstance(entry, dict) else [entry])]
    return dict(re.fullmatch(r"([\w-]+)(.*)", line).groups() for line in lines if not line.startswith("-"))


@pytest.mark.parametrize("file", EXTRAS)
def test_packages_and_versions_are_those_of_pyproject(file):
    extras = [line for extra in EXTRAS[file] for line in PROJECT["optional-dependencies"][extra]]
    requirements = map(Requirement, PROJECT["dependencies"] + extras)
    wanted = {CONDA_NAMES.get(each.name, each.name): each.specifier for each in requirements}
    found = {name: SpecifierSet(limits) for name, limits in listed(file).items() if name not in CONDA_ONLY}
    assert found == wanted, f"Bring {file} in step with pyproject.toml."


@pytest.mark.parametrize("file", EXTRAS)
def test_python_is_pinned_to_a_supported_version(file):
    assert listed(file)["python"].removeprefix("=") in SpecifierSet(PROJECT["requires-python"])


@pytest.mark.parametrize("file", EXTRAS)
def test_conda_forge_is_the_only_channel(file):
    assert read(file)["channels"] == ["conda-forge"]


def test_cuda_is_pinned_to_the_major_version_of_its_extra():
    assert listed("environment.yml")["cuda-version"].startswith("=13.")
