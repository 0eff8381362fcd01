import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.dummy import DummyClassifier
from sklearn.preprocessing import StandardScaler

import textonlib as tl
from textonlib.classify import PcaNeighbours
from textonlib.datasets.sampling import draw_random_splits
from textonlib.model_selection.fitting import predict_splits
from textonlib.model_selection.splits import Splits

LABELS = np.arange(60) % 3
TRAIN = draw_random_splits(LABELS, 8, 12, shared=False)
PROTOCOL = {0: Splits(TRAIN, ~TRAIN)}


@pytest.mark.parametrize("max_pairs", [100, 10_000])
@pytest.mark.parametrize("untested_count", [0, 5])
def test_shared_distances_match_chi_square_nn(monkeypatch, max_pairs, untested_count):
    monkeypatch.setattr("textonlib.model_selection.chi_square._MAX_PAIRS", max_pairs)
    X = np.random.default_rng(0).integers(0, 3, (60, 4)).astype(float)  # With many ties.
    splits = Splits(TRAIN, ~TRAIN & (np.arange(60) >= untested_count))
    with monkeypatch.context() as patch:
        patch.delattr(tl.ChiSquareNN, "predict")
        trial = predict_splits([tl.ChiSquareNN()], X, LABELS, {0: splits}, 1)
    for predicted, train, test in zip(trial.predicted[0], splits.train, splits.test, strict=True):
        model = tl.ChiSquareNN().fit(X[train], LABELS[train])
        assert_array_equal(predicted[test], model.predict(X[test]))


@pytest.mark.parametrize("model", [PcaNeighbours(), PcaNeighbours(3, components=2)])
def test_unchecked_votes_match_pca_neighbours(model):
    X = np.random.default_rng(0).random((60, 4)) * [1, 2, 30, 4]
    trial = predict_splits([model], X, LABELS, PROTOCOL, 1)
    for predicted, train in zip(trial.predicted[0], TRAIN, strict=True):
        assert_array_equal(predicted[~train], model.fit(X[train], LABELS[train]).predict(X[~train]))


@pytest.mark.parametrize("transformers", [[], [StandardScaler()]])
def test_classifier_receives_training_groups(transformers):
    received_groups = []

    class Spy(DummyClassifier):
        def fit(self, X, y, groups=None):
            received_groups.append(groups)
            return super().fit(X, y)

    predict_splits([*transformers, Spy()], np.eye(60), LABELS, PROTOCOL, 1, groups=np.arange(60))
    assert_array_equal(received_groups, [np.flatnonzero(train) for train in TRAIN])
