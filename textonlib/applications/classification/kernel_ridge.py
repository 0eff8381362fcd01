"""Kernel ridge regression with an RBF kernel, and closed-form leave-group-out scores.

A sample may have several scales. Its row of features is then several vectors, concatenated; each
is a separate training point, and the sample's score for a class is the maximum over its scales.
"""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Self

import numpy as np
from scipy import linalg

from textonlib._utils.arrays import Array

#: Standardised features are rounded, and a typical vector has this norm. Dot products are then
#: integers below 2²⁴, which float32 adds exactly in any order, and so equally on every machine.
_TYPICAL_NORM = 1024
#: The mean squared distance between standardised landmarks.
MEAN_SQUARED_DISTANCE = 2 * _TYPICAL_NORM**2
#: Added to the diagonal of the Nyström system, relative to its trace.
_JITTER = 1e-12


@dataclass
class KernelRidge:
    """Regression whose prediction is a weighted sum of RBF kernels centred on the landmarks."""

    landmarks: Array  #: (n_landmarks, width): the training vectors, before standardisation.
    gamma: float
    centre: Array  #: (width,)
    scale: Array  #: (width,)
    #: (n_landmarks, n_classes): the dual coefficients.
    weights: Array = field(default_factory=lambda: np.empty(0))

    @classmethod
    def from_landmarks(cls, landmarks: Array, std_floor: float, gamma_scale: float) -> Self:
        """Define the kernel; `fit` then finds the weights.

        Parameters
        ----------
        landmarks : (n_landmarks, width) array
            The training vectors.
        std_floor : float
            A feature is divided by its standard deviation plus `std_floor` times the mean of all.
        gamma_scale : float
            The kernel is exp(-gamma_scale * squared distance / mean squared distance).

        Returns
        -------
        KernelRidge
            Without weights.
        """
        std = landmarks.std(axis=0)
        scale = np.zeros_like(std)
        if std.any():
            scale = 1 / (std + std_floor * std.mean())
            scale *= _TYPICAL_NORM / np.linalg.norm(std * scale)
        centre = landmarks.mean(axis=0).astype(np.float32)
        return cls(landmarks, gamma_scale / MEAN_SQUARED_DISTANCE, centre, scale.astype(np.float32))

    def _standardise(self, features: Array) -> tuple[Array, Array]:
        """Return the standardised vectors and their squared norms."""
        vectors = features.astype(np.float32).reshape(-1, self.landmarks.shape[1])
        vectors -= self.centre
        vectors *= self.scale
        np.rint(vectors, out=vectors)
        return vectors, np.einsum("ij,ij->i", vectors, vectors)

    @cached_property
    def _standardised_landmarks(self) -> tuple[Array, Array]:
        return self._standardise(self.landmarks)

    def compute_squared_distances(self, features: Array | None = None) -> Array:
        """Return (n_vectors, n_landmarks) values for `features`, by default the landmarks."""
        landmarks, landmark_norms = self._standardised_landmarks
        vectors, norms = (
            self._standardised_landmarks if features is None else self._standardise(features)
        )
        squared_distances = np.multiply(vectors @ landmarks.T, -2, dtype=np.float64)
        squared_distances += norms[:, None]
        squared_distances += landmark_norms
        return np.asarray(squared_distances)

    def apply_kernel(self, squared_distances: Array) -> Array:
        """Convert `squared_distances` to kernel values, in place."""
        squared_distances *= -self.gamma
        return np.asarray(np.exp(squared_distances, out=squared_distances))

    def compute_scores(self, squared_distances: Array, scale_count: int) -> Array:
        """Return (n_samples, n_classes) scores. `squared_distances` is overwritten."""
        return pool_scales(self.apply_kernel(squared_distances) @ self.weights, scale_count)

    def fit(self, squared_distances: Array, targets: Array, alpha: Array | float) -> Array:
        """Solve A weights = targets for A = K + diag(alpha), and return A's Cholesky factor.

        `squared_distances`, those between the landmarks, is overwritten.
        """
        factor = _factorise(self.apply_kernel(squared_distances), alpha)
        self.weights = linalg.cho_solve((factor, True), targets, check_finite=False)
        return factor

    def compute_held_out_scores(self, factor: Array, targets: Array, groups: Array) -> Array:
        """Return the (n_landmarks, n_classes) scores of each group, as if fitted without it.

        The residuals of a group g are ((A⁻¹)_gg)⁻¹ weights_g. `factor` is overwritten.
        """
        inverse_factor = linalg.lapack.dtrtri(factor, lower=True, overwrite_c=True)[0].T
        scores = targets.copy()
        order = np.argsort(groups, kind="stable")
        group_sizes = np.bincount(groups)[groups[order]]
        for size in np.unique(group_sizes):  # Groups of one size are solved as a batch.
            members = order[group_sizes == size].reshape(-1, size)
            rows = inverse_factor[members]
            scores[members] -= np.linalg.solve(rows @ rows.swapaxes(1, 2), self.weights[members])
        return scores


def pool_scales(scores: Array, scale_count: int) -> Array:
    """Reduce (n_samples * scale_count, n_classes) scores to each sample's maximum."""
    return np.asarray(scores.reshape(-1, scale_count, scores.shape[1]).max(axis=1))


class NystromSolver:
    """Accumulates normal equations, to fit any number of samples in constant memory."""

    def __init__(self, ridge: KernelRidge, alpha: float, class_count: int) -> None:
        self.ridge = ridge
        self.matrix = ridge.apply_kernel(ridge.compute_squared_distances())
        self.matrix *= alpha
        self.right_side = np.zeros((len(self.matrix), class_count))

    def add_samples(self, features: Array, targets: Array, sample_weights: Array) -> None:
        """Add a batch. `targets` and `sample_weights` have one row per scale of each sample."""
        root_weights = np.sqrt(sample_weights)[:, None]
        kernel = self.ridge.apply_kernel(self.ridge.compute_squared_distances(features))
        kernel *= root_weights
        self.right_side += kernel.T @ (root_weights * targets)
        linalg.blas.dsyrk(1, kernel.T, 1, self.matrix.T, lower=True, overwrite_c=True)

    def solve(self) -> None:
        """Set the weights of the ridge."""
        factor = _factorise(self.matrix, _JITTER * np.trace(self.matrix))
        self.ridge.weights = linalg.cho_solve((factor, True), self.right_side, check_finite=False)


def _factorise(matrix: Array, diagonal: Array | float) -> Array:
    """Return the Cholesky factor of `matrix` + `diagonal` in place, from its upper triangle."""
    matrix.flat[:: len(matrix) + 1] += diagonal
    return np.asarray(linalg.cholesky(matrix.T, lower=True, overwrite_a=True, check_finite=False))
