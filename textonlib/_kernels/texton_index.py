"""An index for exact nearest-texton search.

Textons are rotated to their principal axes and partitioned into blocks of 32 neighbours. Three
lower bounds on the distance, each tighter and more expensive than the last, prune nearly all:

1. the distance to a block's bounding box, in the eight-dimensional *head*: the seven leading
   axes and the norm of the remaining *tail* (or all the axes, if there are at most eight);
2. the distance to each texton of the block, in the head;
3. the full distance, with the tails' dot product computed in 8-bit integers, minus its largest
   possible error.

The remaining textons are measured in float64 in the original coordinates, so the result equals that
of an exhaustive search. Without a tail, `search_float32` labels most vectors first.
"""

from collections.abc import Iterable, Iterator
from functools import lru_cache

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from textonlib._kernels import search
from textonlib._kernels.search import BATCH_SIZE, BLOCK_SIZE, HEAD_SIZE, Scratch
from textonlib._utils.arrays import Array, allocate_aligned

_CHUNK_SIZE = 2048
#: The principal axes come from about this many points. They affect the speed, not the result.
_SAMPLE_SIZE = 4096
#: The dot product of two 8-bit vectors with at most this norm fits in int16.
_MAX_TAIL_NORM = 181
#: The half squared norm of the entries that pad the last block, so that they are never nearest.
_PADDING_NORM = 1e35
#: The kernel arguments for each chunk of vectors.
RotatedChunks = Iterable[tuple[Array, ...]]


def check_vectors(values: ArrayLike, name: str) -> Array:
    """Return the parameter `name` as a finite, contiguous float32 or float64 matrix."""
    matrix = np.asarray(values)
    if matrix.ndim != 2 or matrix.shape[1] == 0 or matrix.dtype.kind not in "buif":
        raise ValueError(
            f"{name} must be a 2-D array of real numbers with at least one column; "
            f"got shape {matrix.shape} and dtype {matrix.dtype}"
        )
    if not np.isfinite(matrix).all():
        raise ValueError(f"{name} must be finite; got NaN or infinity")
    return np.require(matrix, np.float32 if matrix.dtype == np.float32 else float, ["C", "A", "W"])


def _partition_textons(heads: Array, indices: Array) -> list[Array]:
    """Split `indices` recursively along the axis of largest variance, into full blocks."""
    if len(indices) <= BLOCK_SIZE:
        return [np.resize(indices, BLOCK_SIZE)]
    points = heads[indices]
    ordered = indices[np.argsort(points[:, points.var(axis=0).argmax()])]
    middle = -(-len(indices) // (2 * BLOCK_SIZE)) * BLOCK_SIZE
    return _partition_textons(heads, ordered[:middle]) + _partition_textons(heads, ordered[middle:])


def _copy_aligned(values: Array, dtype: DTypeLike) -> Array:
    out = allocate_aligned(values.shape, dtype)
    out[...] = values
    return out


def _iterate_chunks(values: Array) -> Iterator[Array]:
    return (values[start : start + _CHUNK_SIZE] for start in range(0, len(values), _CHUNK_SIZE))


class PrincipalAxes:
    """The principal axes of (n, d) `points`, scaled so that their coordinates are about ±1."""

    def __init__(self, points: Array) -> None:
        size = points.shape[1]
        sample = points[:: len(points) // _SAMPLE_SIZE + 1]
        self.centre = sample.mean(axis=0, dtype=np.float64)
        extents = [points.max(axis=0) - self.centre, self.centre - points.min(axis=0)]
        self.radius = np.max(extents) or 1.0
        centred = (sample - self.centre) / self.radius
        axes = np.linalg.eigh(centred.T @ centred).eigenvectors[:, ::-1]
        self.tail_size = size - HEAD_SIZE + 1 if size > HEAD_SIZE else 0
        self.max_tail_norm = max(_MAX_TAIL_NORM - 0.5 * self.tail_size**0.5, 1e-3)
        if self.tail_size:
            axes = np.insert(axes, HEAD_SIZE - 1, 0, axis=1)  # The column of the tail's norm.
        self._axes = _copy_aligned(np.pad(axes, ((0, 0), (0, -axes.shape[1] % 64))), np.float32)
        self.rotation = np.pad(axes, ((0, 0), (0, -axes.shape[1] % HEAD_SIZE))) / self.radius

    def rotate_and_quantise(self, vectors: Array) -> tuple[Array, ...]:
        """Return the `heads` and `words` arguments of `search_exact`."""
        rotated = allocate_aligned((len(vectors), self._axes.shape[1]), np.float32)
        scratch = np.empty(len(self._axes), np.float32)
        search.rotate_vectors(vectors, self.centre, self.radius, self._axes, scratch, rotated)
        heads = np.empty((len(vectors), HEAD_SIZE + 2), np.float32)
        words = np.empty((len(vectors), (self.tail_size + 3) // 2), np.uint32)
        tail = np.zeros(rotated.shape[1], np.int8)
        search.quantise_tails(rotated, self.max_tail_norm, tail, tail.view(np.uint16), heads, words)
        return heads, words

    @np.errstate(over="ignore")  # An infinite bound is valid: it prunes nothing.
    def rotate_to_columns(self, vectors: Array) -> tuple[Array, ...]:
        """Return the `columns` argument of `search_float32`."""
        centred = np.subtract(vectors.T, self.centre[:, None], order="C")
        columns = np.zeros((HEAD_SIZE, len(vectors) + -len(vectors) % BATCH_SIZE), np.float32)
        columns[:, : len(vectors)] = self.rotation.T @ centred
        return (columns,)

    def rotate_chunks(self, vectors: Array) -> RotatedChunks:
        """Yield the `rotated_chunks` argument of `TextonIndex.search`."""
        rotate = self.rotate_and_quantise if self.tail_size else self.rotate_to_columns
        return map(rotate, _iterate_chunks(vectors))


class TextonIndex:
    """A (k, d) texton dictionary prepared for many searches, by default in its own `axes`."""

    def __init__(self, textons: ArrayLike, axes: PrincipalAxes | None = None) -> None:
        self.textons = check_vectors(textons, "textons").astype(np.float64)
        if len(self.textons) == 0:
            raise ValueError(f"textons must have at least one row; got shape {self.textons.shape}")
        self._axes = axes or PrincipalAxes(self.textons)
        self._blocks = _build_blocks(self.textons, self._axes)

    def __reduce__(self) -> tuple[object, ...]:
        # The index is rebuilt, because unpickled arrays are not aligned to a cache line.
        return _build_index, (self.textons.tobytes(), self.textons.dtype.str, self.textons.shape[1])

    def search(
        self,
        vectors: Array,
        initial_labels: Array | None = None,
        rotated_chunks: RotatedChunks | None = None,
    ) -> Array:
        """Return the index of the nearest texton to each row of the validated `vectors`.

        `initial_labels` and precomputed `rotated_chunks` affect only the speed.
        """
        scratch = search.allocate_scratch(self._blocks)
        rotated_chunks = rotated_chunks or self._axes.rotate_chunks(vectors)
        if self._axes.tail_size:
            return self._search_exact(vectors, initial_labels, rotated_chunks, scratch)
        member_indices = np.empty(len(vectors) + BATCH_SIZE, np.int32)
        for i, (columns,) in enumerate(rotated_chunks):
            search.search_float32(columns, self._blocks, scratch, member_indices[i * _CHUNK_SIZE :])
        member_indices = member_indices[: len(vectors)]
        labels = self._blocks.members[member_indices]
        ambiguous_indices = np.flatnonzero(member_indices < 0)
        ambiguous = vectors[ambiguous_indices]
        rotated_chunks = map(self._axes.rotate_and_quantise, _iterate_chunks(ambiguous))
        labels[ambiguous_indices] = self._search_exact(ambiguous, None, rotated_chunks, scratch)
        return labels

    def _search_exact(
        self, vectors: Array, labels: Array | None, rotated_chunks: RotatedChunks, scratch: Scratch
    ) -> Array:
        labels = np.full(len(vectors), -1, np.intp) if labels is None else labels.copy()
        chunks = zip(_iterate_chunks(vectors), rotated_chunks, _iterate_chunks(labels), strict=True)
        for chunk, (heads, words), out in chunks:
            search.search_exact(
                np.ascontiguousarray(chunk), heads, words, self._blocks, scratch, out
            )
        return labels


def _build_blocks(textons: Array, axes: PrincipalAxes) -> search.Blocks:
    """Rotate the textons, quantise their tails and partition them into blocks."""
    rotated = (textons - axes.centre) @ axes.rotation
    half_norms = (rotated**2).sum(axis=1) / 2
    heads, tails = np.hsplit(rotated, [HEAD_SIZE])
    tails = tails[:, : axes.tail_size + axes.tail_size % 2]
    tail_norms = np.linalg.norm(tails, axis=1)
    heads[:, -1] += tail_norms
    peaks = np.abs(tails).max(axis=1, initial=1e-20)
    steps = np.maximum(tail_norms / axes.max_tail_norm, peaks / 127)
    levels = np.rint(tails / steps[:, None])
    errors = np.linalg.norm(tails - levels * steps[:, None], axis=1)

    members = np.array(_partition_textons(heads, np.arange(len(textons))))
    boxes = np.stack([heads[members].min(axis=1), heads[members].max(axis=1)], axis=2)
    rows = np.column_stack([-heads, half_norms, -steps])[members]
    rows.reshape(-1, HEAD_SIZE + 2)[len(textons) :, HEAD_SIZE] = _PADDING_NORM
    pairs = (levels[members] + 128).reshape(len(members), BLOCK_SIZE, tails.shape[1] // 2, 2)
    return search.Blocks(
        textons=textons,
        members=members.ravel(),
        boxes=_copy_aligned(boxes, np.float32),
        heads=_copy_aligned(rows.swapaxes(1, 2), np.float32),
        tails=_copy_aligned(pairs.swapaxes(1, 2), np.uint8),
        tail_error=float((errors / np.maximum(tail_norms, 1e-20)).max()),
        scale=float(axes.radius**-2),
    )


def get_cached_index(textons: Array) -> TextonIndex:
    """Return the index of validated `textons`, reusing the previous one if they are the same."""
    return _build_index(textons.tobytes(), textons.dtype.str, textons.shape[1])


@lru_cache(1)
def _build_index(data: bytes, dtype: str, column_count: int) -> TextonIndex:
    return TextonIndex(np.frombuffer(data, dtype).reshape(-1, column_count))
