import numpy as np
import pytest

import textonlib as tl
from textonlib.baselines.neighbours import cooccurrence
from textonlib.classify import PcaNeighbours
from textonlib.model_selection.fitting import select_classifier
from textonlib.model_selection.methods import resolve_method
from textonlib.transformers import Descriptor

DATASET = tl.Database("mine", images=np.ones((2, 32, 32), np.uint8), labels=[0, 1])
HISTOGRAMS = np.eye(2)
OTHER_FEATURES = np.diag([1, 2])


def get_classifier_type(method, X):
    return type(select_classifier(X, resolve_method(method, DATASET).is_histogram))


@pytest.mark.parametrize(
    "method", ["lbp", tl.lbp, tl.binary_fractal, tl.descriptor("lbp", method="ror")]
)
def test_registered_histogram_gets_chi_square(method):
    assert get_classifier_type(method, OTHER_FEATURES) is tl.ChiSquareNN


@pytest.mark.parametrize("method", ["cooccurrence", cooccurrence, tl.descriptor(cooccurrence)])
def test_registered_statistics_get_pca_neighbours(method):
    assert get_classifier_type(method, HISTOGRAMS) is PcaNeighbours


@pytest.mark.parametrize("method", [np.ptp, tl.descriptor(np.ptp), HISTOGRAMS])
def test_features_select_classifier_of_unregistered_method(method):
    assert get_classifier_type(method, HISTOGRAMS) is tl.ChiSquareNN
    assert get_classifier_type(method, OTHER_FEATURES) is PcaNeighbours


def test_texture_classifier_is_staged():
    spec = resolve_method(tl.TextureClassifier(), DATASET)
    assert spec.task is not None
    assert spec.has_classifier


def test_texture_classifier_subclass_is_not_staged():
    class Subclass(tl.TextureClassifier):
        pass

    spec = resolve_method(Subclass(), DATASET)
    assert spec.task is None
    assert [type(step) for step in spec.steps] == [Subclass]


def test_descriptor_subclass_keeps_its_transform():
    class Subclass(Descriptor):
        pass

    spec = resolve_method(Subclass(), DATASET)
    assert spec.task is None
    assert [type(step) for step in spec.stateless_steps] == [Subclass]
