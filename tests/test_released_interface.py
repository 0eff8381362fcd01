"""Everything in ``released_interface.json``, the interface of release 0.2.0, must keep working.

Additions pass. A removal, or a change to a parameter's position or default, fails.
"""

import inspect
import json
import pkgutil
import re
from pathlib import Path

import numpy as np
import papermill
import pytest

import textonlib as tl
from tests.samples import write_class_directories
from textonlib._utils.paths import ROOT
from textonlib.cli import main

RELEASED = json.loads(Path(__file__).with_name("released_interface.json").read_text("utf-8"))


def get_parameters(function):
    """Return ([positional parameters], [keyword-only parameters]), each as "name=default"."""
    positional = []
    keyword_only = []
    for parameter in inspect.signature(function).parameters.values():
        text = str(parameter.replace(annotation=parameter.empty))
        if parameter.kind in (parameter.KEYWORD_ONLY, parameter.VAR_KEYWORD):
            keyword_only.append(text)
        else:
            positional.append(text)
    return positional, keyword_only


def read_csv_columns(directory):
    """Return the column names of each CSV file under `directory`, by relative path."""
    return {
        path.relative_to(directory).as_posix(): path.read_text("utf-8-sig")
        .split("\n")[0]
        .split(",")
        for path in sorted(directory.rglob("*.csv"))
    }


def read_model_keys(path):
    with np.load(path) as archive:
        header = json.loads(archive["header"].item())
        return {"header": sorted(header), "arrays": sorted(archive)}


def write_outputs(directory):
    """Run the commands that write tables or models, on a small dataset."""
    images = write_class_directories(directory / "images")
    image = next(images.rglob("*.png"))
    methods = ["--method", "lbp", "lbp_256"]
    commands = [
        ["evaluate", images, *methods, "--out", directory / "evaluate"],
        ["features", images, directory / "features.csv", "--method", "cooccurrence"],
        ["train", images, directory / "classifier.npz"],
        ["map", image, "--train", images, "--save", directory / "mapper.npz"],
    ]
    commands[-1] += ["--out", directory / "map"]
    for command in commands:
        assert main(list(map(str, command))) == 0
    tl.benchmark(["lbp", "lbp_256"], tl.load_images(images), splits=2).export(directory / "export")


@pytest.fixture(scope="module")
def output_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("outputs")
    write_outputs(directory)
    return directory


@pytest.mark.parametrize("name", RELEASED["constants"])
def test_released_constant_exists(name):
    assert len(pkgutil.resolve_name(f"textonlib.{name}")) > 0


@pytest.mark.parametrize("name", RELEASED["signatures"])
def test_released_signature_is_compatible(name):
    released_positional, released_keywords = RELEASED["signatures"][name]
    positional, keywords = get_parameters(pkgutil.resolve_name(f"textonlib.{name}"))
    assert positional[: len(released_positional)] == released_positional
    assert set(released_keywords) <= {*positional, *keywords}
    added = {*positional, *keywords} - {*released_positional, *released_keywords}
    assert all("=" in parameter or parameter.startswith("*") for parameter in added)


@pytest.mark.parametrize("name", RELEASED["descriptors"])
def test_released_descriptor_name_is_accepted(name):
    assert tl.descriptor(name).get_params()["method"] == name


@pytest.mark.parametrize("command", RELEASED["options"])
def test_released_command_options_exist(command, run_cli):
    status, usage, _ = run_cli(*command.split(), "--help")
    assert status == 0
    assert set(RELEASED["options"][command]) <= set(re.findall(r"--[a-z-]+", usage))


@pytest.mark.parametrize("notebook", RELEASED["notebook_parameters"])
def test_released_notebook_parameters_exist(notebook):
    parameters = papermill.inspect_notebook(str(ROOT / "notebooks" / f"{notebook}.ipynb"))
    assert set(RELEASED["notebook_parameters"][notebook]) <= set(parameters)


@pytest.mark.parametrize("file_name", RELEASED["columns"])
def test_released_output_columns_exist(file_name, output_directory):
    columns = read_csv_columns(output_directory)[file_name]
    assert set(RELEASED["columns"][file_name]) <= set(columns)


def test_released_predict_columns_exist(output_directory, run_cli):
    _, output, _ = run_cli(
        "predict", output_directory / "classifier.npz", output_directory / "images"
    )
    assert set(RELEASED["predict_columns"]) <= set(output.splitlines()[0].split(","))


@pytest.mark.parametrize("file_name", RELEASED["model_keys"])
@pytest.mark.parametrize("section", ["header", "arrays"])
def test_released_model_keys_exist(file_name, section, output_directory):
    keys = read_model_keys(output_directory / file_name)
    assert set(RELEASED["model_keys"][file_name][section]) <= set(keys[section])
