import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.decomposition import PCA
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import textonlib as tl
from textonlib import reference
from textonlib.classify import PcaNeighbours


def test_chi_square_nn_passes_estimator_checks():
    failures = {"check_classifiers_train": "its data are not histograms"}
    check_estimator(tl.ChiSquareNN(), expected_failed_checks=failures, on_skip=None)


@pytest.mark.parametrize("components", [None, 3])
def test_pca_neighbours_equals_scikit_learn_pipeline(components):
    X_train, X_test = np.random.default_rng(0).standard_normal((2, 60, 6)) * 3.0 ** np.arange(6)
    labels = np.arange(60) % 2
    pipeline = make_pipeline(StandardScaler(), PCA(components), KNeighborsClassifier(3))
    predicted = PcaNeighbours(3, components).fit(X_train, labels).predict(X_test)
    assert_array_equal(predicted, pipeline.fit(X_train, labels).predict(X_test))


def test_pca_neighbours_breaks_tie_by_distance():
    assert PcaNeighbours(3).fit([[-1], [2], [3]], ["c", "b", "a"]).predict([[2.1]]) == ["b"]


@pytest.mark.parametrize("k", [1, 3])
def test_pca_neighbours_in_batches_equals_reference(k, monkeypatch):
    X_train, X_test = np.random.default_rng(0).standard_normal((2, 50, 6)) + 1e6
    labels = np.arange(50) % 4 * 7
    monkeypatch.setattr("textonlib.classify._MAX_PAIRS", 400)
    expected = reference.pca_neighbours(X_train, labels, X_test, k)
    assert_array_equal(PcaNeighbours(k).predict_unchecked(X_train, labels, X_test), expected)
    assert_array_equal(PcaNeighbours(k).fit(X_train, labels).predict(X_test), expected)


def test_pca_neighbours_rejects_k_above_sample_count():
    with pytest.raises(ValueError, match="from 1 to the 2 training"):
        PcaNeighbours(3).fit([[0], [1]], [0, 1]).predict([[0]])


@pytest.mark.parametrize("missing", [np.nan, None, pd.NA])
@pytest.mark.parametrize(
    "model", [tl.ChiSquareNN(), PcaNeighbours(), tl.descriptor("statistical_joint")]
)
def test_fit_rejects_missing_label(model, missing):
    for labels in ["nan", missing], [1.0, missing], pd.Series(["a", missing]):
        with pytest.raises(ValueError, match="label of image 1 is missing"):
            model.fit([[1], [2]], labels)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("model", [tl.ChiSquareNN(), PcaNeighbours()])
def test_fit_accepts_one_sample_per_class(model):
    assert model.fit(np.eye(30), range(30)).predict(np.eye(30)).tolist() == list(range(30))
