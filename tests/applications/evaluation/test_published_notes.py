import numpy as np
import pytest
from sklearn.base import clone
from sklearn.decomposition import PCA
from sklearn.pipeline import make_pipeline

import textonlib as tl
from textonlib.applications.evaluation.published_notes import describe_differences
from textonlib.datasets import DATABASES
from textonlib.experiments.quoted import QUOTED_PARAMETERS

JOINT_5 = tl.descriptor("binary_joint", patch_size=5)
TEXTON_COUNT = DATABASES["kth_tips"].textons_per_class


def describe(method, name, classifier=None, channel="grey"):
    dataset = tl.Database(name, status="complete").with_channel(channel)
    default_classifier = "PcaNeighbours" if name == "outex" else "ChiSquareNN"
    return describe_differences(method, classifier or default_classifier, dataset)


@pytest.mark.parametrize(
    ("method", "name"),
    [
        ("statistical_mr8", "kth_tips"),
        (tl.descriptor("statistical_mr8", textons_per_class=TEXTON_COUNT), "kth_tips"),
        (tl.descriptor("statistical_mr8", **QUOTED_PARAMETERS["Statistical_MR8"]), "uiuc"),
        (tl.descriptor("binary_joint", patch_size=np.int64(7), n_jobs=2), "uiuc"),
        (tl.descriptor("gla", scales=[1, 2, 5, 13, 30], reading="absolute_skewness"), "outex"),
        (
            clone(
                tl.descriptor("statistical_fractal_l", **QUOTED_PARAMETERS["Statistical_Fractal_L"])
            ),
            "uiuc",
        ),
        (tl.binary_mr8, "curet"),
        (make_pipeline(JOINT_5, PCA(), tl.ChiSquareNN()), "uiuc"),
        ("sieve_2d", "uiuc"),
        (np.ptp, "uiuc"),
        (np.ones((2, 2)), "uiuc"),
    ],
)
def test_published_or_unrelated_method_has_no_note(method, name):
    assert describe(method, name) == ""


@pytest.mark.parametrize(
    ("method", "name", "expected"),
    [
        ("statistical_fractal_d", "uiuc", "QUOTED_PARAMETERS['Statistical_Fractal_D']"),
        (JOINT_5, "uiuc", "patch_size=7, not 5"),
        (make_pipeline(JOINT_5, tl.ChiSquareNN()), "uiuc", "patch_size=7, not 5"),
        (tl.descriptor("binary_fractal_d", measure=np.square), "curet", "'positive_part', not sq"),
        (tl.descriptor("statistical_joint", textons_per_class=3), "kth_tips", f"={TEXTON_COUNT},"),
        (tl.descriptor("statistical_joint", random_state=1), "kth_tips", "random_state=0, not 1"),
        (tl.descriptor("lbp", method="ror"), "uiuc", "method='uniform', not 'ror'"),
        (tl.descriptor("gds", scales=[4, 9]), "outex", "scales=(1, 2, 5, 13, 30), not (4, 9)"),
        ("lbp", "outex", "uses 'lbp_256', not 'lbp'"),
    ],
)
def test_note_names_published_setting(method, name, expected):
    assert expected in describe(method, name)


def test_note_names_published_classifier():
    assert "classifier=PcaNeighbours()" in describe("lbp_256", "outex", "ChiSquareNN")


def test_note_names_published_channel():
    assert "channel='grey', not 'red'" in describe("lbp", "curet", channel="red")
