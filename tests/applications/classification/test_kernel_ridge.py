import numpy as np
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from sklearn import kernel_ridge

from textonlib.applications.classification.kernel_ridge import (
    MEAN_SQUARED_DISTANCE,
    KernelRidge,
    NystromSolver,
)
from textonlib.applications.classification.stacked_ridge import select_landmarks

RNG = np.random.default_rng(0)
X, QUERIES = RNG.gamma(2, RNG.uniform(1, 9, 50), (2, 60, 50))
TARGETS = np.eye(3)[np.arange(60) % 3]


def standardise_features(ridge, features):
    return np.rint((features.astype(np.float32) - ridge.centre) * ridge.scale).astype(float)


def fit_reference(ridge, features, targets, weights=None):
    model = kernel_ridge.KernelRidge(0.01, kernel="rbf", gamma=ridge.gamma)
    return model.fit(standardise_features(ridge, features), targets, weights)


def test_distances_in_float32_are_exact():
    ridge = KernelRidge.from_landmarks(X, 1, 1.5)
    assert_array_equal(
        ridge.compute_squared_distances(QUERIES),
        cdist(standardise_features(ridge, QUERIES), standardise_features(ridge, X), "sqeuclidean"),
    )
    assert_allclose(ridge.compute_squared_distances().mean(), MEAN_SQUARED_DISTANCE, rtol=0.01)


def test_kernel_ridge_equals_scikit_learn():
    ridge = KernelRidge.from_landmarks(X, 1, 1.5)
    weights = RNG.uniform(0.1, 1, 60)
    ridge.fit(ridge.compute_squared_distances(), TARGETS, 0.01 / weights)
    expected = fit_reference(ridge, X, TARGETS, weights).predict(
        standardise_features(ridge, QUERIES)
    )
    scores = ridge.compute_scores(
        ridge.compute_squared_distances(QUERIES.reshape(30, 100)), scale_count=2
    )
    assert_allclose(scores, expected.reshape(30, 2, 3).max(axis=1), atol=1e-9)


def test_held_out_scores_equal_training_without_group():
    ridge = KernelRidge.from_landmarks(X, 1, 1.5)
    groups = RNG.integers(0, 25, 60)
    scores = ridge.compute_held_out_scores(
        ridge.fit(ridge.compute_squared_distances(), TARGETS, 0.01), TARGETS, groups
    )
    for is_held_out in np.equal.outer(np.unique(groups), groups):
        expected = fit_reference(ridge, X[~is_held_out], TARGETS[~is_held_out]).predict(
            standardise_features(ridge, X[is_held_out])
        )
        assert_allclose(scores[is_held_out], expected, atol=1e-9)


def test_nystrom_solver_equals_normal_equations():
    ridge = KernelRidge.from_landmarks(X[:12], 1, 1.5)
    sample_weights = RNG.uniform(0.1, 1, 60)
    solver = NystromSolver(ridge, 0.01, 3)
    for batch in np.array_split(np.arange(60), 4):
        solver.add_samples(X[batch], TARGETS[batch], sample_weights[batch])
    solver.solve()
    kernel = ridge.apply_kernel(ridge.compute_squared_distances(X))
    weighted = kernel.T * sample_weights
    expected = np.linalg.solve(weighted @ kernel + 0.01 * kernel[:12], weighted @ TARGETS)
    assert_allclose(ridge.weights, expected, atol=1e-6)


def test_select_landmarks_balances_classes():
    labels = np.repeat([0, 1, 2], [50_000, 2000, 4])
    assert np.bincount(labels[select_landmarks(labels)]).tolist() == [510, 510, 4]
