"""The sieve of an image or a volume, computed by merging flat zones.

A flat zone is a connected set of pixels with one grey level. Zones are stored in a union-find
forest. At scale s, each extremal zone of s pixels takes the closest level among its neighbours,
merges with the neighbours at that level, and is queued at the scale of its new area. Zones that are
not extremal are never visited.

A small zone finds its closest neighbour by scanning its border. A large zone stores its neighbours
in a binary heap, because in an image with many grey levels it grows by one pixel at a time.

A `sign` is 1 for maxima and -1 for minima. Indices are cast to unsigned types so that Numba omits
its handling of negative indices.
"""

from collections.abc import Sequence
from functools import lru_cache
from itertools import product
from typing import NamedTuple

import numpy as np

from textonlib._kernels.jit import compile_inline, compile_kernel
from textonlib._kernels.simd import prefetch
from textonlib._utils.arrays import Array

Index = int | np.uint32
#: Zones up to this area scan their border; larger zones use a heap.
_MAX_SCAN_AREA = 30
#: The maximum size of an image that needs heaps. It admits 512³ voxels, in under 14 GB.
_MAX_PIXELS_WITH_HEAPS = 135_000_000
#: Bounds the memory of the heaps, and keeps offsets into their pool within uint32.
_MAX_POOL_ITEMS_PER_PIXEL = 8
#: Greater than any level. It marks invalid pixels, and heap items whose level may change.
_SENTINEL = 2**30
#: Each queue is this many linked lists, read in rotation to give prefetches time to complete.
_LIST_COUNT = 8
#: The fields are interleaved so that one cache miss loads them all. `level` and `area` are valid at
#: roots only. `next` links a zone's pixels, or at least its border pixels, in a circular list.
_NODE_DTYPE = np.dtype([("parent", "u4"), ("level", "i4"), ("area", "u4"), ("next", "u4")])
#: A root's heap: its offset in the pool, its capacity and its sign, which is 0 if there is no heap.
#: `visit` is the number of the last traversal that reached this root.
_HEADER_DTYPE = np.dtype([("start", "u4"), ("capacity", "u4"), ("sign", "i4"), ("visit", "u4")])
#: The pool starts with two counters: the number of allocated items, and the traversal number.
_ALLOCATED = 0
_VISIT = 1
_COUNTER_COUNT = 2
_KEY_SHIFT = 32


class _Zones(NamedTuple):
    """The forest over the image with a one-pixel border. Border and invalid pixels are zone 0."""

    nodes: Array  #: One `_NODE_DTYPE` per pixel.
    queue_links: Array  #: For each pixel, the next pixel in its queue, or 0.
    queue_heads: Array  #: For each scale, the heads of `_LIST_COUNT` lists.
    neighbours: Array  #: Scratch buffer for the roots that are adjacent to one zone.
    strides: tuple[int, ...]  #: Of every axis but the last, in nodes.
    offsets: tuple[int, ...]  #: From a pixel to each of its neighbours.
    causal_offsets: tuple[int, ...]  #: The negative offsets.
    level_values: Array  #: The grey value of each level; empty if volumes are not measured.
    volumes: Array  #: The volume removed at each scale.


class _Heaps(NamedTuple):
    """Binary max-heaps of each large zone's neighbours, keyed by level times the zone's sign.

    The level of a neighbour that has its own heap may change, so its key is `_SENTINEL` and it is
    examined at every step. A heap may be discarded at any time; a border scan rebuilds it.
    """

    headers: Array  #: One `_HEADER_DTYPE` per pixel.
    pool: Array  #: The counters, then the heaps: each is a length, then items key × 2³² + pixel.


class FlatZones:
    """The state of a 2-D or 3-D image that is being sieved, up to `max_scale`.

    `signs` gives the order in which maxima and minima are removed at each scale. With
    `measure_volumes`, ``volumes[s]`` is the sum of the magnitudes of the granules of scale s.
    """

    def __init__(
        self,
        image: Array,
        valid_mask: Array | None,
        signs: Sequence[int],
        connectivity: int,
        max_scale: int,
        measure_volumes: bool = False,
    ) -> None:
        if connectivity not in range(1, image.ndim + 1):
            raise ValueError(
                f"connectivity must be an integer from 1 to {image.ndim}, the number of axes along "
                f"which neighbours may differ; got {connectivity!r}"
            )
        if max_scale > _MAX_SCAN_AREA and image.size > _MAX_PIXELS_WITH_HEAPS:
            raise ValueError(
                f"scales must be at most {_MAX_SCAN_AREA} for an image of over "
                f"{_MAX_PIXELS_WITH_HEAPS:,} pixels; got {max_scale} (crop or resize the image)"
            )
        self._values, levels = _rank_levels(image)
        nodes = np.zeros(np.add(image.shape, 2), _NODE_DTYPE)
        nodes["level"] = _SENTINEL
        is_valid = True if valid_mask is None else valid_mask
        np.copyto(nodes["level"][(slice(1, -1),) * image.ndim], levels, where=is_valid)
        del levels  # Reduces peak memory.
        strides = tuple(stride // nodes.itemsize for stride in nodes.strides)
        offsets = _compute_offsets(strides, connectivity)
        self.volumes = np.zeros(max_scale + 1 if measure_volumes else 0)
        self._zones = _Zones(
            nodes=nodes.ravel(),
            queue_links=np.zeros(nodes.size, np.uint32),
            queue_heads=np.zeros((max_scale + 1, _LIST_COUNT), np.uint32),
            neighbours=np.zeros(2 * len(offsets) * (max_scale + 1), np.uint32),
            strides=strides[:-1],
            offsets=offsets,
            causal_offsets=(-1, *offsets[: len(offsets) // 2 - 1]),
            level_values=self._values.astype(np.float64) if measure_volumes else np.empty(0),
            volumes=self.volumes,
        )
        self._signs = np.array(signs)
        self._scale = 0
        _initialise_zones(self._zones, max(signs), min(signs))
        if max_scale > _MAX_SCAN_AREA:
            item_count = max(min(len(offsets), _MAX_POOL_ITEMS_PER_PIXEL) * image.size, nodes.size)
            pool = np.zeros(_COUNTER_COUNT + 1 + item_count, np.int64)
            self._heaps = _Heaps(np.zeros(nodes.size, _HEADER_DTYPE), pool)

    def sieve_to(self, scale: int) -> None:
        """Apply the scales that have not been applied yet, up to and including `scale`."""
        _sieve_zones(self._zones, None, self._signs, self._scale + 1, min(scale, _MAX_SCAN_AREA))
        if scale > _MAX_SCAN_AREA:
            first_scale = max(self._scale, _MAX_SCAN_AREA) + 1
            _sieve_zones(self._zones, self._heaps, self._signs, first_scale, scale)
        self._scale = scale

    def write_image(self, out: Array) -> None:
        """Write the image at the current scale to `out`."""
        _write_image(self._zones, self._values, out.reshape(-1, *out.shape[-2:]))


@lru_cache(256)
def _compute_offsets(strides: tuple[int, ...], connectivity: int) -> tuple[int, ...]:
    """Return the increasing offsets of neighbours that differ along 1 to `connectivity` axes."""
    steps = product((-1, 0, 1), repeat=len(strides))
    return tuple(
        int(np.dot(step, strides)) for step in steps if 0 < np.count_nonzero(step) <= connectivity
    )


def _rank_levels(image: Array) -> tuple[Array, Array]:
    """Return increasing grey values, and the level of each pixel as an index into them."""
    if image.dtype.kind == "u" and image.itemsize <= 2:
        return np.arange(int(image.max()) + 1, dtype=image.dtype), image
    values, levels = np.unique(image, return_inverse=True)
    return values, levels.reshape(image.shape)


@compile_inline
def _find_root(zones: _Zones, pixel: Index) -> Index:
    """Return the root of a pixel's zone, with path halving."""
    nodes = zones.nodes
    root = nodes[np.uint32(pixel)].parent
    if nodes[root].parent != root:
        while nodes[root].parent != root:
            nodes[root].parent = nodes[nodes[root].parent].parent
            root = nodes[root].parent
        nodes[np.uint32(pixel)].parent = root
    return root


@compile_inline
def _merge_zones(zones: _Zones, root: Index, other: Index) -> None:
    """Merge `other` into `root`. Swapping the `next` links joins the two circular lists."""
    nodes = zones.nodes
    nodes[other].parent = root
    nodes[root].area += nodes[other].area
    nodes[root].next, nodes[other].next = nodes[other].next, nodes[root].next


@compile_inline
def _enqueue_pixel(zones: _Zones, pixel: Index, scale: int) -> None:
    if scale < len(zones.queue_heads):
        head = zones.queue_heads[scale, pixel % _LIST_COUNT]
        zones.queue_links[pixel] = head
        zones.queue_heads[scale, pixel % _LIST_COUNT] = pixel


@compile_inline
def _activate_queue(zones: _Zones, scale: int) -> int:
    """Move a scale's non-empty lists to row 0, which no scale uses, and return their number."""
    heads = zones.queue_heads
    list_count = 0
    for i in range(_LIST_COUNT):
        heads[0, list_count] = heads[scale, i]
        heads[scale, i] = 0
        list_count += heads[0, list_count] != 0
    return list_count


@compile_inline
def _prefetch_neighbourhood(zones: _Zones, pixel: Index, radius: int) -> None:
    for stride in zones.strides:
        for step in range(-radius, radius + 1):
            prefetch(zones.nodes, pixel + step * stride - radius)
            prefetch(zones.nodes, pixel + step * stride + radius)


@compile_inline
def _dequeue_pixel(zones: _Zones, list_count: int, list_index: int) -> tuple[Index, int, int]:
    """Pop a pixel from the next active list; return it with the new `list_count` and index."""
    list_index = list_index + 1 if list_index + 1 < list_count else 0
    pixel = zones.queue_heads[0, list_index]
    successor = zones.queue_heads[0, list_index] = zones.queue_links[pixel]
    if successor == 0:
        list_count -= 1
        zones.queue_heads[0, list_index] = zones.queue_heads[0, list_count]
    prefetch(zones.queue_links, successor)
    _prefetch_neighbourhood(zones, successor, 2)
    return pixel, list_count, list_index


@compile_kernel
def _initialise_zones(zones: _Zones, max_sign: int, min_sign: int) -> None:
    """Merge neighbours of equal level, and queue each zone whose root may be an extremum."""
    nodes = zones.nodes
    for index in range(len(nodes)):
        pixel = np.uint32(index)
        level = nodes[pixel].level
        if level != _SENTINEL:
            nodes[pixel].parent = nodes[pixel].next = pixel
            nodes[pixel].area = 1
            for offset in zones.causal_offsets:
                if nodes[np.uint32(index + offset)].level == level:
                    other = _find_root(zones, index + offset)
                    root = _find_root(zones, pixel)
                    if other != root:
                        _merge_zones(zones, other, root)
    for index in range(len(nodes) - 1, 0, -1):
        pixel = np.uint32(index)
        level = nodes[pixel].level
        has_higher = has_lower = False
        if level != _SENTINEL:
            for offset in zones.offsets:
                other_level = nodes[np.uint32(index + offset)].level
                has_higher |= (other_level > level) & (other_level != _SENTINEL)
                has_lower |= other_level < level
            is_extremal = ((max_sign > 0) & ~has_higher) | ((min_sign < 0) & ~has_lower)
            if is_extremal & (nodes[pixel].parent == pixel):
                _enqueue_pixel(zones, pixel, nodes[pixel].area)


@compile_inline
def _scan_border(zones: _Zones, root: Index, sign: int) -> int:
    """Fill `zones.neighbours` and return their number, or 0 if the zone is not an extremum.

    A neighbour may be listed repeatedly. Interior pixels are unlinked from the circular list.
    """
    nodes = zones.nodes
    zone_key = sign * nodes[root].level
    neighbour_count = 0
    previous = pixel = root
    while True:
        initial_count = neighbour_count
        max_key = -_SENTINEL
        for offset in zones.offsets:
            other = _find_root(zones, pixel + offset)
            zones.neighbours[np.uintp(neighbour_count)] = other
            neighbour_count += (other != root) & (other != 0)
            max_key = max(max_key, sign * nodes[other].level)
        if max_key > zone_key:
            return 0
        if neighbour_count == initial_count and pixel != root:
            nodes[previous].next = nodes[pixel].next
        else:
            previous = pixel
        pixel = nodes[previous].next
        if pixel == root:
            return neighbour_count


@compile_inline
def _merge_by_scan(zones: _Zones, root: Index, sign: int) -> Index:
    """Merge an extremal zone with its neighbours of the closest level; return the new root."""
    neighbour_count = _scan_border(zones, root, sign)
    if neighbour_count == 0:
        return root
    max_key = -_SENTINEL
    closest = root
    for i in range(neighbour_count):
        key = sign * zones.nodes[zones.neighbours[i]].level
        closest = zones.neighbours[i] if key > max_key else closest
        max_key = max(max_key, key)
    _merge_zones(zones, closest, root)
    for i in range(neighbour_count):
        other = zones.neighbours[i]
        is_tied = (sign * zones.nodes[other].level == max_key) & (other != closest)
        if is_tied and zones.nodes[other].parent == other:
            _merge_zones(zones, closest, other)
    return closest


@compile_inline
def _push_item(heaps: _Heaps, root: Index, key: int, pixel: Index) -> None:
    """Push `pixel` on the heap of `root`, or discard that heap if it is full."""
    heap = heaps.pool[heaps.headers[root].start :]
    item = np.int64(key) << _KEY_SHIFT | np.int64(pixel)
    if heap[0] == heaps.headers[root].capacity:
        heaps.headers[root].sign = 0
        return
    heap[0] += 1
    index = np.uint32(heap[0])
    while index > 1 and heap[np.uint32(index // 2)] < item:
        heap[index] = heap[np.uint32(index // 2)]
        index = np.uint32(index // 2)
    heap[index] = item


@compile_inline
def _pop_pixel(heap: Array) -> Index:
    """Remove the item with the maximum key, and return its pixel."""
    top = heap[1]
    item = heap[heap[0]]
    size = heap[0] - 1
    index = np.uint32(1)
    while 2 * index <= size:
        child = np.uint32(2 * index + (heap[np.uint32(2 * index + 1)] > heap[np.uint32(2 * index)]))
        if heap[child] <= item:
            break
        heap[index] = heap[child]
        index = child
    heap[index] = item
    heap[0] = size
    return np.uint32(top)


@compile_inline
def _mark_visited(heaps: _Heaps, root: Index) -> bool:
    """Mark `root` as visited; return whether this is its first visit in the current traversal."""
    is_first_visit = heaps.headers[root].visit != heaps.pool[_VISIT]
    heaps.headers[root].visit = heaps.pool[_VISIT]
    return is_first_visit


@compile_kernel
def _push_neighbours(zones: _Zones, heaps: _Heaps, root: Index, sign: int, count: int) -> None:
    """Push each distinct scanned neighbour, and push `root` on the heaps of those that have one."""
    heaps.pool[_VISIT] += 1
    for i in range(count):
        prefetch(heaps.headers, zones.neighbours[i])
    for other in zones.neighbours[:count]:
        if other != root and _mark_visited(heaps, other):
            key = _SENTINEL if heaps.headers[other].sign else sign * zones.nodes[other].level
            _push_item(heaps, root, key, other)
            if heaps.headers[other].sign:
                _push_item(heaps, other, _SENTINEL, root)


@compile_inline
def _allocate_heap(heaps: _Heaps, root: Index, sign: int, capacity: int) -> None:
    """Allocate an empty heap. If the pool is exhausted, first discard every heap."""
    if _COUNTER_COUNT + heaps.pool[_ALLOCATED] + capacity + 1 > len(heaps.pool):
        heaps.pool[_ALLOCATED] = 0
        for other_header in heaps.headers:
            other_header.sign = 0
    header = heaps.headers[root]
    header.start = _COUNTER_COUNT + heaps.pool[_ALLOCATED]
    header.capacity = capacity
    header.sign = sign
    heaps.pool[header.start] = 0
    heaps.pool[_ALLOCATED] += capacity + 1


@compile_kernel
def _merge_by_heap(zones: _Zones, heaps: _Heaps, root: Index, sign: int) -> None:
    """Like `_merge_by_scan`, but use the zone's heap, building it if necessary. `root` stays."""
    nodes = zones.nodes
    headers = heaps.headers
    neighbour_count = 0 if headers[root].sign else _scan_border(zones, root, sign)
    if neighbour_count:
        # The count includes repeats. A heap that filled the pool would keep evicting the others.
        _allocate_heap(heaps, root, sign, min(2 * neighbour_count, len(nodes)))
        _push_neighbours(zones, heaps, root, sign, neighbour_count)
    if headers[root].sign != sign:
        return
    max_key = -_SENTINEL
    candidate_count = 0
    candidates = zones.neighbours[len(zones.neighbours) // 2 :]
    heap = heaps.pool[headers[root].start :]
    heaps.pool[_VISIT] += 1
    while heap[0] and heap[1] >> _KEY_SHIFT >= max_key:
        _prefetch_neighbourhood(zones, np.uint32(heap[1]), 1)
        prefetch(headers, np.uint32(heap[1]))
        other = _find_root(zones, _pop_pixel(heap))
        if other != root and _mark_visited(heaps, other):
            max_key = max(max_key, sign * nodes[other].level)
            candidates[candidate_count] = other
            candidate_count += 1
    if candidate_count:  # A zone that fills a connected component of the mask has no neighbour.
        nodes[root].level = sign * max_key
    area_limit = 2 * np.int64(nodes[root].area)
    for other in candidates[:candidate_count]:
        if sign * nodes[other].level < max_key:
            key = _SENTINEL if headers[other].sign else sign * nodes[other].level
            _push_item(heaps, root, key, other)
            continue
        # Keep the heap only if the merged zone is still extremal and `other` is cheap to scan.
        headers[other].sign = neighbour_count = 0
        if headers[root].sign != 0 and nodes[root].area + nodes[other].area < area_limit:
            neighbour_count = _scan_border(zones, other, sign)
        if neighbour_count:
            _push_neighbours(zones, heaps, root, sign, neighbour_count)
        else:
            headers[root].sign = 0
        _merge_zones(zones, root, other)


@compile_kernel
def _sieve_zones(
    zones: _Zones, heaps: _Heaps | None, signs: Array, first_scale: int, last_scale: int
) -> None:
    nodes = zones.nodes
    for scale in range(first_scale, last_scale + 1):
        for sign in signs:
            nodes[0].level = -sign * _SENTINEL  # Zone 0 must not affect which zones are extremal.
            list_count = _activate_queue(zones, scale)
            list_index = 0
            while list_count:
                pixel, list_count, list_index = _dequeue_pixel(zones, list_count, list_index)
                root = _find_root(zones, pixel)
                if nodes[root].area != scale:
                    continue
                old_level = nodes[root].level
                if heaps is None:
                    root = _merge_by_scan(zones, root, sign)
                else:
                    _merge_by_heap(zones, heaps, root, sign)
                if len(zones.level_values):
                    height = zones.level_values[old_level] - zones.level_values[nodes[root].level]
                    zones.volumes[scale] += scale * abs(height)
                # A zone that did not merge is queued at the same scale, for the next sign.
                _enqueue_pixel(zones, pixel, nodes[root].area)


@compile_kernel
def _write_image(zones: _Zones, values: Array, out: Array) -> None:
    """Write each pixel's grey value to the (D, H, W) array `out`. D is 1 for a 2-D image."""
    origin = sum(zones.strides) + 1
    for z in range(out.shape[0]):
        for y in range(out.shape[1]):
            row_start = origin + z * zones.strides[0] + y * zones.strides[-1]
            for x in range(out.shape[2]):
                root = _find_root(zones, row_start + x)
                out[z, y, x] = values[np.uint32(zones.nodes[root].level if root else 0)]
