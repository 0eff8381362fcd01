"""The kernels of the nearest-texton search. `texton_index` explains their lower bounds.

Vectors are processed in batches of 64, one per SIMD lane. Each is first compared with the block
whose bounding box is nearest, which prunes many other blocks. Each remaining block then stays in
registers while it is compared with all the vectors that need it, so that consecutive steps are
independent and most branches are predictable.
"""

from typing import NamedTuple

import numpy as np

from textonlib._kernels.jit import compile_inline, compile_kernel
from textonlib._kernels.simd import (
    Lanes,
    absolute,
    bitcast,
    compare_less_equal,
    convert,
    count_trailing_zeros,
    load,
    maximum,
    minimum,
    multiply_add,
    multiply_add_pairs,
    prefetch,
    reduce_min,
    reduce_sum,
    splat,
    store,
)
from textonlib._utils.arrays import Array, allocate_aligned

#: The dimensions of a head, the textons in a block, and the vectors in a batch.
HEAD_SIZE = 8
BLOCK_SIZE = 32
BATCH_SIZE = 64
_HALF_BLOCK = BLOCK_SIZE // 2
#: The allowance for float32 rounding, as a fraction of the squared norms involved.
_TOLERANCE = 2e-5
#: The largest magnitude of a quantised tail component of a vector.
_MAX_LEVEL = 63
#: The rows of `Scratch.table` after the head: half the squared norm; the upper bound on the best
#: score; the tail's quantisation step; and the last axis's weight in a lower and an upper bound.
_HALF_NORM, _LIMIT, _STEP, _LOWER, _UPPER, _TABLE_ROWS = range(HEAD_SIZE, HEAD_SIZE + 6)


class Blocks(NamedTuple):
    """A texton dictionary, rotated and partitioned into blocks."""

    textons: Array  #: (k, d), in the original coordinates.
    members: Array  #: (blocks × 32,) texton indices.
    boxes: Array  #: (blocks, 8, 2) lower and upper corners of the bounding boxes.
    heads: Array  #: (blocks, 10, 32): -head, half the squared norm, -(quantisation step).
    tails: Array  #: (blocks, pairs, 32, 2) 8-bit tails, plus 128.
    tail_error: float  #: The largest quantisation error of a tail, relative to its norm.
    scale: float  #: The factor by which the rotation multiplies a squared distance.


class Scratch(NamedTuple):
    """Scratch buffers for one batch of vectors."""

    table: Array  #: A column for each lane.
    box_distances: Array  #: The squared distance from each lane to each block's box.
    nearest_blocks: Array  #: The block of each lane's nearest box.
    active_lanes: Array  #: The lanes that the head does not prune in the current block.
    scores: Array  #: One block of scores for each lane.
    candidates: Array  #: 64 × block + lane, for the pairs that no bound prunes.
    lower_bounds: Array  #: The lower bounds on the scores of each candidate's textons.
    tail_words: Array  #: Each lane's 8-bit tail, as `quantise_tails` writes it.
    best_distances: Array  #: Each lane's smallest squared distance so far.
    successors: Array  #: The label that last followed each label: the next initial guess.


def allocate_scratch(blocks: Blocks) -> Scratch:
    """Return the scratch buffers for searching `blocks`."""
    block_count, pair_count = blocks.tails.shape[:2]
    max_candidates = block_count * BATCH_SIZE + 4
    table = allocate_aligned((_TABLE_ROWS + block_count, BATCH_SIZE), np.float32)
    table[:_TABLE_ROWS] = 0
    return Scratch(
        table=table[:_TABLE_ROWS],
        box_distances=table[_TABLE_ROWS:],
        nearest_blocks=np.empty(BATCH_SIZE, np.int32),
        active_lanes=np.zeros(BATCH_SIZE + 4, np.uint32),
        scores=allocate_aligned((BATCH_SIZE, BLOCK_SIZE), np.float32),
        candidates=np.empty(max_candidates, np.uint32),
        lower_bounds=allocate_aligned((max_candidates, BLOCK_SIZE), np.float32),
        tail_words=np.zeros((BATCH_SIZE, pair_count + 1), np.uint32),
        best_distances=np.empty(BATCH_SIZE),
        successors=np.arange(len(blocks.textons)),
    )


@compile_inline
def _count_tags(block_count: int) -> int:
    """Return a power of two above every *tag*: an index stored in the low bits of a float."""
    tag_count = 2
    while tag_count < 2 * block_count:
        tag_count *= 2
    return tag_count


@compile_inline
def _measure_boxes(table: Array, boxes: Array, box_distances: Array, tag_count: int) -> Lanes:
    """Write the squared distance to each box, and return the index of each lane's nearest box."""
    keys = splat(np.int32(2**31 - 1), BATCH_SIZE)
    for block in range(len(boxes)):
        distances = splat(np.float32(0), BATCH_SIZE)
        for axis in range(HEAD_SIZE):
            x = load(table, axis * BATCH_SIZE, BATCH_SIZE)
            difference = minimum(maximum(x, boxes[block, axis, 0]), boxes[block, axis, 1]) - x
            distances = multiply_add(difference, difference, distances)
        store(box_distances, block * BATCH_SIZE, distances)
        keys = minimum(keys, (bitcast(distances, np.int32) & (2**31 - tag_count)) + block)
    return keys & (tag_count - 1)


@compile_inline
def _load_half_block(heads: Array, tag: int) -> Lanes:
    """Return the first nine rows of half-block `tag` of `heads`, as a tuple of vectors."""
    offset = (tag >> 1) * (HEAD_SIZE + 2) * BLOCK_SIZE + (tag & 1) * _HALF_BLOCK
    return (
        load(heads, offset, _HALF_BLOCK),
        load(heads, offset + BLOCK_SIZE, _HALF_BLOCK),
        load(heads, offset + 2 * BLOCK_SIZE, _HALF_BLOCK),
        load(heads, offset + 3 * BLOCK_SIZE, _HALF_BLOCK),
        load(heads, offset + 4 * BLOCK_SIZE, _HALF_BLOCK),
        load(heads, offset + 5 * BLOCK_SIZE, _HALF_BLOCK),
        load(heads, offset + 6 * BLOCK_SIZE, _HALF_BLOCK),
        load(heads, offset + 7 * BLOCK_SIZE, _HALF_BLOCK),
        load(heads, offset + 8 * BLOCK_SIZE, _HALF_BLOCK),
    )


@compile_inline
def _score_half_block(
    table: Array, i: int | np.uintp, rows: Lanes, tag: int, tag_count: int
) -> Lanes:
    """Return lane i's scores for half a block, with `tag` in their low bits."""
    scores = rows[HEAD_SIZE] + table[_HALF_NORM, i]
    for axis in range(HEAD_SIZE):
        scores = multiply_add(rows[axis], table[axis, i], scores)
    return bitcast((bitcast(scores, np.int32) & -tag_count) + tag, np.float32)


@compile_inline
def _score_block(
    table: Array, i: int | np.uintp, first: Lanes, second: Lanes, block: int, tag_count: int
) -> Lanes:
    """Return the element-wise minimum and maximum of lane i's scores for two half-blocks."""
    first_scores = _score_half_block(table, i, first, 2 * block, tag_count)
    second_scores = _score_half_block(table, i, second, 2 * block + 1, tag_count)
    return minimum(first_scores, second_scores), maximum(first_scores, second_scores)


@compile_kernel
def search_float32(columns: Array, blocks: Blocks, scratch: Scratch, out: Array) -> None:
    """Label the vectors whose nearest texton wins by more than the float32 rounding error.

    `out` receives an index into ``blocks.members``, or -1 if the result is ambiguous. The vectors
    have no tail, and `columns` is (8, a multiple of `BATCH_SIZE`). Here a score is slightly more
    than half a squared distance.
    """
    heads = blocks.heads
    table = scratch.table
    box_distances = scratch.box_distances
    best_two = scratch.scores
    tag_count = _count_tags(len(blocks.boxes))
    error_factor = np.float32(1 + 2 * _TOLERANCE + tag_count / 2**21)
    tolerance = np.float32(2 * _TOLERANCE)
    for start in range(0, columns.shape[1], BATCH_SIZE):
        squared_norms = splat(np.float32(1e-25), BATCH_SIZE)
        for axis in range(HEAD_SIZE):
            x = load(columns, axis * columns.shape[1] + start, BATCH_SIZE)
            squared_norms = multiply_add(x, x, squared_norms)
            store(table, axis * BATCH_SIZE, x)
        # The tolerance keeps all scores positive, so that tags do not reverse their order.
        store(table, _HALF_NORM * BATCH_SIZE, squared_norms * (0.5 + _TOLERANCE / 2))
        store(out, start, _measure_boxes(table, blocks.boxes, box_distances, tag_count))

        # Each lane's nearest block gives an upper bound on its squared distance.
        for i in range(BATCH_SIZE):
            block = out[start + i]
            first = _load_half_block(heads, 2 * block)
            second = _load_half_block(heads, 2 * block + 1)
            best, runner_up = _score_block(table, i, first, second, block, tag_count)
            store(best_two, BLOCK_SIZE * i, best)
            store(best_two, BLOCK_SIZE * i + _HALF_BLOCK, runner_up)
            margin = table[_HALF_NORM, i] * tolerance
            table[_LIMIT, i] = 2 * (reduce_min(best) * error_factor + margin)
            box_distances[block, i] = np.inf

        for block in range(len(blocks.boxes)):
            limits = load(table, _LIMIT * BATCH_SIZE, BATCH_SIZE)
            pending = compare_less_equal(
                load(box_distances, block * BATCH_SIZE, BATCH_SIZE), limits
            )
            first = _load_half_block(heads, 2 * block)
            second = _load_half_block(heads, 2 * block + 1)
            while pending:
                i = count_trailing_zeros(pending)
                pending &= pending - 1
                low, high = _score_block(table, np.uintp(i), first, second, block, tag_count)
                best = load(best_two, BLOCK_SIZE * i, _HALF_BLOCK)
                runner_up = minimum(load(best_two, BLOCK_SIZE * i + _HALF_BLOCK, _HALF_BLOCK), high)
                store(best_two, BLOCK_SIZE * i, minimum(best, low))
                store(
                    best_two, BLOCK_SIZE * i + _HALF_BLOCK, minimum(runner_up, maximum(best, low))
                )

        for i in range(BATCH_SIZE):
            best_score = reduce_min(load(best_two, BLOCK_SIZE * i, _HALF_BLOCK))
            half_norm = table[_HALF_NORM, i]
            limit = best_score * error_factor + half_norm * tolerance
            ties = compare_less_equal(load(best_two, BLOCK_SIZE * i, BLOCK_SIZE), limit)
            tag = np.float32(best_score).view(np.int32) & (tag_count - 1)
            member_index = _HALF_BLOCK * tag + count_trailing_zeros(ties)
            is_unique = (ties & (ties - 1)) == 0
            out[start + i] = member_index if is_unique & (half_norm < 1e30) else -1


@compile_inline
def _compute_squared_distance(vectors: Array, i: int, textons: Array, j: int) -> float:
    size = vectors.shape[1]
    squares = splat(0.0, 8)
    for axis in range(0, size - 7, 8):
        vector = convert(load(vectors, i * size + axis, 8), np.float64)
        difference = vector - load(textons, j * size + axis, 8)
        squares += difference * difference
    distance = reduce_sum(squares)
    for axis in range(size - size % 8, size):
        distance += (vectors[i, axis] - textons[j, axis]) ** 2
    return distance


@compile_kernel
def rotate_vectors(
    vectors: Array, centre: Array, radius: float, axes: Array, scratch: Array, out: Array
) -> None:
    """Write ``(vectors - centre) / radius @ axes``; `axes` has a multiple of 64 columns."""
    for i in range(len(vectors)):
        for j in range(len(scratch)):
            scratch[j] = (vectors[i, j] - centre[j]) * (1 / radius)
        for start in range(0, axes.shape[1], 64):
            sums = splat(np.float32(0), 64)
            for j in range(len(scratch)):
                sums = multiply_add(load(axes[j], start, 64), scratch[j], sums)
            store(out[i], start, sums)


@compile_kernel
def quantise_tails(
    rotated: Array, max_norm: float, tail: Array, pairs: Array, heads: Array, words: Array
) -> None:
    """Quantise each vector's tail to 8 bits, scaled to a norm of at most `max_norm`.

    A row of `heads` receives the head, which ends in the tail's norm, then the quantisation step
    and error. A row of `words` receives each pair of bytes twice, then -128 times their sum.
    `pairs` is a uint16 view of the scratch buffer `tail`.
    """
    zeros = splat(np.float32(0), 8)
    for i in range(len(rotated)):
        vector = rotated[i]
        squares = zeros
        peaks = zeros
        for axis in range(HEAD_SIZE, len(vector), 8):
            x = load(vector, axis, 8)
            squares += x * x
            peaks = maximum(peaks, absolute(x))
        norm = np.sqrt(reduce_sum(squares))
        step = np.float32(max(norm / max_norm, reduce_min(peaks * -1) / -_MAX_LEVEL, 1e-20))
        squared_errors = zeros
        sums = zeros
        for axis in range(HEAD_SIZE, len(vector), 8):
            x = load(vector, axis, 8)
            clipped = minimum(maximum(x * (1 / step), -_MAX_LEVEL), _MAX_LEVEL)
            levels = convert(clipped + 64.5, np.int32) - 64  # Rounds to the nearest integer.
            store(tail, axis - HEAD_SIZE, convert(levels, np.int8))
            rounded = convert(levels, np.float32)
            error = x - rounded * step
            squared_errors += error * error
            sums += rounded
        store(heads[i], 0, load(vector, 0, HEAD_SIZE))
        heads[i, HEAD_SIZE - 1] += norm
        heads[i, HEAD_SIZE] = step
        heads[i, HEAD_SIZE + 1] = np.sqrt(reduce_sum(squared_errors))
        for pair in range(words.shape[1] - 1):
            words[i, pair] = pairs[pair] * 0x10001
        words[i, -1] = np.int32(-128 * reduce_sum(sums))


@compile_inline
def _initialise_lane(
    head: Array, words: Array, distance: float, lane: int, blocks: Blocks, scratch: Scratch
) -> None:
    """Fill a lane from a quantised vector and its squared `distance` to the initial guess."""
    table = scratch.table
    last = np.float64(head[HEAD_SIZE - 1])
    error = head[HEAD_SIZE + 1]
    error_bound = error + blocks.tail_error * (last + error)
    has_tail = len(words) > 1
    table[_LOWER, lane] = error_bound if has_tail else last
    table[_UPPER, lane] = -error_bound if has_tail else last
    table[_STEP, lane] = head[HEAD_SIZE]
    for i in range(len(words)):
        scratch.tail_words[lane, i] = words[i]
    for axis in range(HEAD_SIZE):
        table[axis, lane] = head[axis]
    half_norm = reduce_sum(load(head, 0, HEAD_SIZE) * load(head, 0, HEAD_SIZE)) / 2
    table[_HALF_NORM, lane] = half_norm
    half_distance = distance * blocks.scale * (0.5 + _TOLERANCE)
    table[_LIMIT, lane] = half_distance - half_norm * (1 - 8 * _TOLERANCE) + 1e-30
    scratch.best_distances[lane] = distance


@compile_inline
def _load_row(heads: Array, block: int, row: int) -> Lanes:
    return load(heads, (block * (HEAD_SIZE + 2) + row) * BLOCK_SIZE, BLOCK_SIZE)


@compile_inline
def _multiply_tails(tails: Array, block: int, words: Array, lanes: tuple[int, ...]) -> Lanes:
    """Return the dot products of a block's tails with those of four `lanes`, as four vectors."""
    pair_count = tails.shape[1]
    dots0 = splat(np.int16(words[lanes[0], pair_count]), BLOCK_SIZE)
    dots1 = splat(np.int16(words[lanes[1], pair_count]), BLOCK_SIZE)
    dots2 = splat(np.int16(words[lanes[2], pair_count]), BLOCK_SIZE)
    dots3 = splat(np.int16(words[lanes[3], pair_count]), BLOCK_SIZE)
    for pair in range(pair_count):
        row = load(tails, (block * pair_count + pair) * 2 * BLOCK_SIZE, 64)
        dots0 += multiply_add_pairs(row, words[lanes[0], pair])
        dots1 += multiply_add_pairs(row, words[lanes[1], pair])
        dots2 += multiply_add_pairs(row, words[lanes[2], pair])
        dots3 += multiply_add_pairs(row, words[lanes[3], pair])
    return dots0, dots1, dots2, dots3


@compile_inline
def _append_candidates(
    block: int, pending: int, candidate_count: int, blocks: Blocks, scratch: Scratch
) -> int:
    """List the `pending` lanes whose texton may be in `block`; return the new candidate count."""
    table = scratch.table
    heads = blocks.heads
    active = scratch.active_lanes
    first_candidate = candidate_count
    last_axis = _load_row(heads, block, HEAD_SIZE - 1)
    half_norms = _load_row(heads, block, HEAD_SIZE) * (1 - 2 * _TOLERANCE)
    axes = (
        _load_row(heads, block, 0),
        _load_row(heads, block, 1),
        _load_row(heads, block, 2),
        _load_row(heads, block, 3),
        _load_row(heads, block, 4),
        _load_row(heads, block, 5),
        _load_row(heads, block, 6),
    )

    # Prune by the distance in the head.
    active_count = 0
    while pending:
        lane = np.uint32(count_trailing_zeros(pending))
        pending &= pending - 1
        # Unrolled by hand: a loop over the tuple `axes` compiles to indirect jumps.
        partial_scores = multiply_add(axes[0], table[0, lane], half_norms)
        partial_scores = multiply_add(axes[1], table[1, lane], partial_scores)
        partial_scores = multiply_add(axes[2], table[2, lane], partial_scores)
        partial_scores = multiply_add(axes[3], table[3, lane], partial_scores)
        partial_scores = multiply_add(axes[4], table[4, lane], partial_scores)
        partial_scores = multiply_add(axes[5], table[5, lane], partial_scores)
        partial_scores = multiply_add(axes[6], table[6, lane], partial_scores)
        store(scratch.scores, lane * BLOCK_SIZE, partial_scores)
        active[np.uintp(active_count)] = lane
        head_scores = multiply_add(last_axis, table[HEAD_SIZE - 1, lane], partial_scores)
        active_count += compare_less_equal(head_scores, table[_LIMIT, lane]) != 0

    # Prune by the quantised tails. Stale lanes past `active_count` are computed but not listed.
    for start in range(0, active_count, 4):
        lanes = (active[start], active[start + 1], active[start + 2], active[start + 3])
        dots = _multiply_tails(blocks.tails, block, scratch.tail_words, lanes)
        for i in range(4):
            lane = lanes[i]
            dot_products = convert(dots[i], np.float32)
            steps = _load_row(heads, block, HEAD_SIZE + 1) * table[_STEP, lane]
            partial_scores = load(scratch.scores, lane * BLOCK_SIZE, BLOCK_SIZE)
            scores = multiply_add(dot_products, steps, partial_scores)
            lower_bounds = multiply_add(last_axis, table[_LOWER, lane], scores)
            store(scratch.lower_bounds, candidate_count * BLOCK_SIZE, lower_bounds)
            scratch.candidates[np.uintp(candidate_count)] = block * BATCH_SIZE + lane
            is_candidate = compare_less_equal(lower_bounds, table[_LIMIT, lane]) != 0
            candidate_count += is_candidate & (start + i < active_count)

    # Tighten the limits with the new candidates' upper bounds.
    for i in range(first_candidate, candidate_count):
        lane = scratch.candidates[i] % BATCH_SIZE
        lower_bounds = load(scratch.lower_bounds, i * BLOCK_SIZE, BLOCK_SIZE)
        interval = table[_UPPER, lane] - table[_LOWER, lane]
        upper_bounds = multiply_add(last_axis, interval, lower_bounds)
        limit = reduce_min(
            multiply_add(_load_row(heads, block, HEAD_SIZE), 8 * _TOLERANCE, upper_bounds)
        )
        limit += table[_HALF_NORM, lane] * (8 * _TOLERANCE) + 1e-30
        table[_LIMIT, lane] = limit if limit < table[_LIMIT, lane] else table[_LIMIT, lane]
    return candidate_count


@compile_kernel
def search_exact(
    vectors: Array, heads: Array, words: Array, blocks: Blocks, scratch: Scratch, labels: Array
) -> None:
    """Replace each of `labels`, an initial guess or -1, with the index of the nearest texton.

    Each lane processes a segment of consecutive vectors. A score is half the squared distance
    minus half the vector's squared norm.
    """
    table = scratch.table
    block_count = len(blocks.boxes)
    segment_length = -(-len(vectors) // BATCH_SIZE)
    for step in range(segment_length):
        lane_count = -(-(len(vectors) - step) // segment_length)
        for lane in range(lane_count):
            i = lane * segment_length + step
            if labels[i] < 0:
                labels[i] = scratch.successors[labels[i - 1] if step else 0]
            distance = _compute_squared_distance(vectors, i, blocks.textons, labels[i])
            _initialise_lane(heads[i], words[i], distance, lane, blocks, scratch)
            for axis in range(0, vectors.shape[1] + 15, 16):
                prefetch(vectors, (i + 1) * vectors.shape[1] + axis)
            prefetch(heads, (i + 2) * heads.shape[1])
            prefetch(words, (i + 1) * words.shape[1] + 8)
            prefetch(words, (i + 2) * words.shape[1])

        tag_count = _count_tags(block_count)
        nearest = _measure_boxes(table, blocks.boxes, scratch.box_distances, tag_count)
        store(scratch.nearest_blocks, 0, nearest)
        candidate_count = 0
        # Negative visits handle each lane's nearest block, and the others the remaining blocks.
        for visit in range(-block_count, block_count):
            block = visit + block_count if visit < 0 else visit
            nearest = load(scratch.nearest_blocks, 0, BATCH_SIZE)
            pending = compare_less_equal(nearest, block)
            pending &= compare_less_equal(splat(np.int32(block), BATCH_SIZE), nearest)
            if visit >= 0:
                half_norms = load(table, _HALF_NORM * BATCH_SIZE, BATCH_SIZE) * (1 + 4 * _TOLERANCE)
                half_limits = load(table, _LIMIT * BATCH_SIZE, BATCH_SIZE) + half_norms
                box_distances = load(scratch.box_distances, block * BATCH_SIZE, BATCH_SIZE)
                pending = compare_less_equal(box_distances, half_limits + half_limits) & ~pending
            pending &= (2 << (lane_count - 1)) - 1
            if pending:
                candidate_count = _append_candidates(
                    block, pending, candidate_count, blocks, scratch
                )

        for j in range(candidate_count):
            block, lane = divmod(int(scratch.candidates[j]), BATCH_SIZE)
            i = lane * segment_length + step
            lower_bounds = load(scratch.lower_bounds, j * BLOCK_SIZE, BLOCK_SIZE)
            remaining = compare_less_equal(lower_bounds, table[_LIMIT, lane])
            while remaining:
                texton = blocks.members[block * BLOCK_SIZE + count_trailing_zeros(remaining)]
                remaining &= remaining - 1
                if texton == labels[i]:
                    continue
                distance = _compute_squared_distance(vectors, i, blocks.textons, texton)
                if (distance, texton) < (scratch.best_distances[lane], labels[i]):
                    labels[i] = texton
                    scratch.best_distances[lane] = distance
        if step:
            for i in range(step, len(vectors), segment_length):
                scratch.successors[labels[i - 1]] = labels[i]


@compile_kernel
def sum_by_label(vectors: Array, labels: Array, sums: Array) -> None:
    """Add ``vectors[i]`` to the float64 row ``sums[labels[i]]``, in order of i."""
    size = vectors.shape[1]
    for i in range(len(vectors)):
        vector = vectors[i]
        row = sums[labels[i]]
        for axis in range(0, size - 7, 8):
            store(row, axis, load(row, axis, 8) + convert(load(vector, axis, 8), np.float64))
        for axis in range(size - size % 8, size):
            row[axis] += vector[axis]
