"""The papers' classifiers: chi-square nearest neighbour, and k-NN after PCA."""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags, gen_batches
from sklearn.utils.validation import check_is_fitted, check_non_negative, validate_data

from textonlib._utils.arrays import Array
from textonlib._utils.labels import check_labels, encode_labels
from textonlib.distances import chi2_distances

#: The largest number of distances that are in memory at once.
_MAX_PAIRS = 2**24
#: A feature is constant if its standard deviation is below this fraction of its mean.
_CONSTANT_TOLERANCE = 1e-9


class ChiSquareNN(ClassifierMixin, BaseEstimator):
    """Assign a histogram the label of the nearest training histogram, by `chi2_distances`.

    A tie goes to the first training histogram.

    Examples
    --------
    >>> ChiSquareNN().fit([[1, 0], [0, 1]], ["wood", "wool"]).predict([[0.2, 0.8]]).tolist()
    ['wool']
    """

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Store the training histograms and their labels.

        Parameters
        ----------
        X : array-like of float, shape (n_samples, n_bins)
            Non-negative histograms.
        y : array-like, shape (n_samples,)
            Class labels: strings or integers.

        Returns
        -------
        self
            The fitted classifier.
        """
        check_labels(y)  # Before `validate_data`, which converts NaN among strings to "nan".
        self.histograms_, labels = validate_data(self, X, y)
        check_non_negative(self.histograms_, "ChiSquareNN")
        self.classes_, self.labels_ = encode_labels(labels, len(labels), allow_one_class=True)
        return self

    def predict(self, X: ArrayLike) -> Array:
        """Classify histograms.

        Parameters
        ----------
        X : array-like of float, shape (n_samples, n_bins)
            Non-negative histograms.

        Returns
        -------
        ndarray, shape (n_samples,)
            Labels, with the dtype of `classes_`.
        """
        check_is_fitted(self)
        histograms = validate_data(self, X, reset=False)
        batch_size = max(1, _MAX_PAIRS // max(self.histograms_.shape))
        nearest = np.empty(len(histograms), np.intp)
        for batch in gen_batches(len(histograms), batch_size):
            nearest[batch] = chi2_distances(histograms[batch], self.histograms_).argmin(axis=1)
        return self.classes_[self.labels_[nearest]]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.positive_only = True
        return tags


class _Projection(NamedTuple):
    mean: Array
    scale: Array
    axes: Array | None

    def apply(self, X: Array) -> Array:
        scaled = (X - self.mean) / self.scale
        return scaled if self.axes is None else scaled @ self.axes


def _predict_by_vote(X_train: Array, labels: Array, X_test: Array, k: int) -> Array:
    """Return the most frequent label among each sample's `k` nearest. The nearer wins a tie."""
    if not 1 <= k <= len(X_train):
        raise ValueError(f"k must be from 1 to the {len(X_train)} training samples; got {k}")
    half_norms = np.einsum("ij,ij->i", X_train, X_train) / 2
    batch_size = max(1, _MAX_PAIRS // len(X_train))
    nearest = np.empty((len(X_test), k), np.intp)
    for start in range(0, len(X_test), batch_size):
        batch = slice(start, start + batch_size)
        sort_keys = half_norms - X_test[batch] @ X_train.T  # Ordered as the distances are.
        for rank in range(k):
            nearest[batch, rank] = sort_keys.argmin(axis=1)
            sort_keys[np.arange(len(sort_keys)), nearest[batch, rank]] = np.inf
    neighbour_labels = labels[nearest]
    votes = (neighbour_labels[:, :, None] == neighbour_labels[:, None, :]).sum(axis=2)
    return neighbour_labels[np.arange(len(X_test)), votes.argmax(axis=1)]


class PcaNeighbours(ClassifierMixin, BaseEstimator):
    """Southam and Harvey's classifier: a vote of the `k` nearest, by Euclidean distance after PCA.

    Scaling and PCA are fitted on the training samples. A tied vote goes to the nearest neighbour.

    Parameters
    ----------
    k : int, default=1
        The number of neighbours that vote.
    components : int, optional
        The number of principal components to keep. Keeping all changes no distance, so by default
        no PCA is computed.
    standardise : bool, default=True
        Whether each feature is divided by its standard deviation.
    """

    def __init__(self, k: int = 1, components: int | None = None, standardise: bool = True) -> None:
        self.k = k
        self.components = components
        self.standardise = standardise

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Fit the scaling and the projection, and store the projected samples.

        Parameters
        ----------
        X : array-like of float, shape (n_samples, n_features)
            Training features.
        y : array-like, shape (n_samples,)
            Class labels: strings or integers.

        Returns
        -------
        self
            The fitted classifier.
        """
        check_labels(y)
        features, labels = validate_data(self, X, y, dtype=np.float64)
        self.classes_, self.labels_ = encode_labels(labels, len(labels), allow_one_class=True)
        self.projection_ = self._fit_projection(features)
        self.training_features_ = self.projection_.apply(features)
        return self

    def predict(self, X: ArrayLike) -> Array:
        """Classify feature vectors.

        Parameters
        ----------
        X : array-like of float, shape (n_samples, n_features)
            Test features.

        Returns
        -------
        ndarray, shape (n_samples,)
            Labels, with the dtype of `classes_`.
        """
        check_is_fitted(self)
        X_test = self.projection_.apply(validate_data(self, X, reset=False, dtype=np.float64))
        class_indices = _predict_by_vote(self.training_features_, self.labels_, X_test, self.k)
        return self.classes_[class_indices]

    def predict_unchecked(self, X_train: Array, y: Array, X_test: Array) -> Array:
        """Return ``fit(X_train, y).predict(X_test)``, with no validation and no change of state.

        On the splits of Southam and Harvey's tables, validation takes longer than the vote.

        Parameters
        ----------
        X_train : ndarray of float, shape (n_train, n_features)
            Finite training features.
        y : ndarray, shape (n_train,)
            Class labels.
        X_test : ndarray of float, shape (n_test, n_features)
            Finite test features.

        Returns
        -------
        ndarray, shape (n_test,)
            Labels, with the dtype of `y`.
        """
        projection = self._fit_projection(np.asarray(X_train, np.float64))
        return _predict_by_vote(projection.apply(X_train), y, projection.apply(X_test), self.k)

    def _fit_projection(self, X: Array) -> _Projection:
        if self.components is not None and self.components < 1:
            raise ValueError(f"components must be at least 1; got {self.components}")
        mean = X.mean(axis=0)
        std = X.std(axis=0)
        scale = np.where(self.standardise & (std > _CONSTANT_TOLERANCE * np.abs(mean)), std, 1)
        if self.components is None:
            return _Projection(mean, scale, None)
        axes = np.linalg.svd((X - mean) / scale, full_matrices=False).Vh
        return _Projection(mean, scale, axes[: self.components].T)
