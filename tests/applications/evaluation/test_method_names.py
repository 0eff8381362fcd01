from functools import partial

import numpy as np
import pytest
from sklearn.pipeline import make_pipeline

import textonlib as tl
from tests.samples import write_class_directories
from textonlib.applications.evaluation.methods import name_methods

LBP_2 = tl.descriptor("lbp", radius=2)


@pytest.mark.parametrize(
    ("methods", "expected"),
    [
        ([LBP_2, "gla"], ["lbp", "gla"]),
        (["lbp", LBP_2], ["lbp", "lbp(radius=2)"]),
        (["lbp", tl.descriptor("lbp", n_jobs=2)], ["lbp", "lbp 2"]),
        (
            [tl.descriptor("gla", scales=scales) for scales in (np.array([1, 4]), range(2, 4))],
            ["gla(scales=(1, 4))", "gla(scales=(2, 3))"],
        ),
        (
            ["binary_fractal", tl.descriptor("binary_fractal", measure=np.square)],
            ["binary_fractal", "binary_fractal(measure=square)"],
        ),
        (
            [partial(tl.binary_joint, patch_size=size) for size in (3, 5)],
            ["binary_joint(patch_size=3)", "binary_joint(patch_size=5)"],
        ),
        (
            [make_pipeline(LBP_2, tl.PcaNeighbours(k)) for k in (1, 3)],
            ["lbp(radius=2) + PcaNeighbours", "lbp(radius=2) + PcaNeighbours(k=3)"],
        ),
    ],
)
def test_methods_with_equal_names_are_named_by_their_settings(methods, expected):
    assert list(name_methods(methods)) == expected


def test_evaluate_reports_each_setting_under_its_name(tmp_path):
    directory = write_class_directories(tmp_path / "images")
    methods = ["sieve_2d", tl.descriptor("sieve_2d", scales=(2, 9), reading="signed")]
    result = tl.evaluate(directory, methods, splits=2, jobs=1, out=tmp_path / "report")
    assert list(result.trials) == ["sieve_2d", "sieve_2d(reading='signed', scales=(2, 9))"]
    assert "scales=(2, 9))" in (tmp_path / "report" / "report.html").read_text("utf-8")
