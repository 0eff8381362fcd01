"""From per-pixel codes to histograms."""

from collections.abc import Callable, Iterable, Sequence

import numpy as np

from textonlib._kernels.code_counts import accumulate_histograms
from textonlib._utils.arrays import Array, encode_by_tiles, find_valid_windows, iterate_tiles


def compute_histograms(
    code_maps: Iterable[Array], map_count: int, bin_count: int, valid_mask: Array | None = None
) -> Array:
    """Return the (map_count, bin_count) code frequencies of unsigned (map_count, H, W) arrays.

    Only the pixels where the (H, W) `valid_mask` is true are counted.
    """
    tiles = ((codes, valid_mask) for codes in code_maps)
    return accumulate_histograms(tiles, map_count, bin_count)


def apply_mask(maps: Array, valid_mask: Array | None) -> Array:
    """Return `maps` as a masked array with 0 at invalid pixels, unless `valid_mask` is None."""
    if valid_mask is None:
        return maps
    return np.ma.MaskedArray(maps * valid_mask, np.broadcast_to(~valid_mask, maps.shape).copy())


def describe_by_tiles(
    image: Array,
    window_size: int,
    encode: Callable[[Array], Array],
    bin_counts: Sequence[int],
    codes: bool,
    tile_size: int = 256,
    valid_mask: Array | None = None,
    code_to_bin: Array | None = None,
) -> Array:
    """Encode an image tile by tile; return the concatenated histograms or, with `codes`, the maps.

    `encode` returns one map per entry of `bin_counts`, with one code per complete window of a tile.
    Only windows entirely inside `valid_mask` are counted. `code_to_bin` is a lookup table.
    """
    valid_windows = find_valid_windows(valid_mask, window_size)
    if codes:
        maps = encode_by_tiles(image, window_size, encode, tile_size)
        maps = maps.astype(np.int32) if code_to_bin is None else code_to_bin[maps]
        return apply_mask(maps, valid_windows)
    tiles = (
        (encode(tile), None if valid_windows is None else valid_windows[region])
        for region, tile in iterate_tiles(image, window_size, tile_size)
        if valid_windows is None or valid_windows[region].any()
    )
    histograms = accumulate_histograms(tiles, len(bin_counts), max(bin_counts), code_to_bin)
    return np.concatenate([row[:size] for row, size in zip(histograms, bin_counts, strict=True)])
