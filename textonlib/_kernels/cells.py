"""Pool pixels into square cells, denoise the cells, and interpolate back to pixels.

Each output is computed from its neighbourhood in a fixed order, so it does not depend on tiling.
"""

import numpy as np

from textonlib._kernels.jit import compile_kernel
from textonlib._kernels.simd import load, store
from textonlib._utils.arrays import Array

#: The column count of the weights of `accumulate_weights` must be a multiple of this.
LANE_COUNT = 8


@compile_kernel
def accumulate_pixels(image: Array, cell_size: int, out: Array) -> None:
    """Add each pixel of a 2-D `image` to its cell of `out`."""
    for y in range(image.shape[0]):
        row = image[y]
        sums = out[y // cell_size]
        for column in range(len(sums)):
            total = 0.0
            for value in row[column * cell_size : (column + 1) * cell_size]:
                total += value
            sums[column] += total


@compile_kernel
def accumulate_weights(codes: Array, weights: Array, cell_size: int, out: Array) -> None:
    """Add ``weights[codes[y, x]]`` to the cell of `out` that contains pixel (y, x)."""
    _, width, depth = out.shape
    for y in range(codes.shape[0]):
        row = codes[y]
        first_cell = y // cell_size * width
        for lane in range(0, depth, LANE_COUNT):
            for column in range(width):
                offset = (first_cell + column) * depth + lane
                sums = load(out, offset, LANE_COUNT)
                for x in range(column * cell_size, min((column + 1) * cell_size, len(row))):
                    sums += load(weights, row[np.uintp(x)] * depth + lane, LANE_COUNT)
                store(out, offset, sums)


@compile_kernel
def count_codes(codes: Array, histogram_indices: Array, out: Array) -> None:
    """Count each pixel's code in ``out[histogram_indices[y, x]]``; skip negative indices."""
    for y in range(codes.shape[0]):
        for x in range(codes.shape[1]):
            if histogram_indices[y, x] >= 0:
                out[np.uintp(histogram_indices[y, x]), codes[y, x]] += 1


@compile_kernel
def denoise_total_variation(
    noisy: Array, weights: Array, iteration_count: int, scratch: Array, out: Array
) -> None:
    """Minimise ``|out - noisy|² / 2`` plus the total variation of `out`, weighted per element.

    This is Algorithm 2 of Chambolle and Pock (2011), with step sizes tau and sigma. Each iteration
    propagates values by one element. `scratch` must be zeros of shape (3, height + 1, width + 1).
    """
    height, width = noisy.shape
    extrapolated = scratch[0]
    dual_x = scratch[1]
    dual_y = scratch[2]
    for y in range(height):
        for x in range(width):
            out[y, x] = extrapolated[y, x] = noisy[y, x]
    one = np.float32(1)
    tau = np.float32(1)
    sigma = np.float32(1 / 8)
    for _ in range(iteration_count):
        for y in range(height):  # Dual ascent, projected onto a disc of radius weights[y, x].
            row = extrapolated[y]
            next_row = extrapolated[min(y + 1, height - 1)]
            radii = weights[y]
            right = dual_x[y + 1]
            lower = dual_y[y + 1]
            row[width] = row[width - 1]
            for x in range(width):
                new_x = right[x + 1] + sigma * (row[x + 1] - row[x])
                new_y = lower[x + 1] + sigma * (next_row[x] - row[x])
                norm = np.sqrt(new_x * new_x + new_y * new_y) + np.float32(1e-20)
                factor = radii[x] / max(radii[x], norm)
                right[x + 1] = new_x * factor
                lower[x + 1] = new_y * factor
        theta = one / np.sqrt(one + tau)
        step_size = tau / (one + tau)
        for y in range(height):  # Primal descent and extrapolation.
            row = extrapolated[y]
            out_row = out[y]
            noisy_row = noisy[y]
            right = dual_x[y + 1]
            upper = dual_y[y]
            lower = dual_y[y + 1]
            for x in range(width):
                divergence = (right[x + 1] - right[x]) + (lower[x + 1] - upper[x + 1])
                update = step_size * (noisy_row[x] + divergence - out_row[x])
                out_row[x] += update
                row[x] = out_row[x] + theta * update
        tau = tau * theta
        sigma = sigma / theta


@compile_kernel
def interpolate_rows(cells: Array, cell_size: int, first_row: int, out: Array) -> None:
    """Fill `out` with the pixel rows from `first_row`, interpolating between cell centres."""
    for y in range(len(out)):
        coordinate = max((first_row + y + 0.5) / cell_size - 0.5, 0.0)
        above = cells[int(coordinate)]
        below = cells[min(int(coordinate) + 1, len(cells) - 1)]
        fraction = np.float32(coordinate - int(coordinate))
        row = out[y]
        for x in range(len(row)):
            row[x] = above[x] + fraction * (below[x] - above[x])
