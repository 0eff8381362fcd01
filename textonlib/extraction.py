"""Apply functions to many images: in batches, in parallel, and through the cache."""

import inspect
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import joblib
import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from textonlib._utils.arrays import Array
from textonlib._utils.cache import Cache, compute_code_hash, get_cache_limit
from textonlib._utils.parallel import is_default_backend, map_parallel
from textonlib.descriptors import DESCRIPTORS, has_user_function
from textonlib.io import Channel, ImageSequence

# A smaller batch does not repay a cache entry and a dispatch; a larger one uses too much memory.
_MIN_BATCH_BYTES = 500_000
_MAX_BATCH_BYTES = 32_000_000
_MAX_BATCH_IMAGES = 20
_MIN_IMAGES_TO_BATCH = 32
_MIN_BATCH_COUNT = 16
_TARGET_BATCH_COUNT = 64

# The cost of a pixel is 1 for a cheap task, which is about 10 ns, and this for any other.
_EXPENSIVE_PIXEL_COST = 10
#: Below this cost per image, threads spend more time waiting for the GIL than they save.
_MIN_IMAGE_COST_FOR_THREADS = 30_000
#: From this total cost, processes repay their start-up time.
_MIN_TOTAL_COST_FOR_PROCESSES = 1_000_000_000


class CacheKey(NamedTuple):
    """Everything except the images that determines a cached result."""

    module: str  #: The entry is invalid if this module, or one that it imports, changes.
    parameters: object

    def compute_hash(self, *inputs: object) -> str:
        """Hash the code, the parameters and `inputs`."""
        return str(joblib.hash((compute_code_hash(self.module), self.parameters, inputs)))


class Task(NamedTuple):
    """A function to apply to each image."""

    function: Callable[..., Any]
    #: Each result is validated as a feature vector of this dtype. None stacks results unchanged.
    dtype: DTypeLike | None = np.float64
    channel: Channel | None = None  #: None keeps the channel of the images.
    cache_key: CacheKey | None = None  #: None disables the cache.
    is_picklable: bool = True  #: Whether `function` may be sent to other processes.
    is_cheap: bool = False  #: As in `DescriptorSpec`.


class TaskProvider(Protocol):
    """An object, such as a transformer, that can state its work as a task."""

    def get_task(self) -> Task: ...


def apply_per_band(function: Callable[..., Array], image: Array, *args: Any, **options: Any) -> Any:
    """Call a built-in function on a grey image, or on each band and concatenate the features."""
    if np.ndim(image) != 3:
        return function(image, *args, **options)
    results = [function(image[..., band], *args, **options) for band in range(image.shape[2])]
    return results if options.get("codes") else np.concatenate(results, axis=-1)


def make_descriptor_task(name: str, **options: Any) -> Task:
    """Return the task of a stateless descriptor in the registry."""
    spec = DESCRIPTORS[name]
    function = partial(apply_per_band, spec.function, **options)
    is_builtin = not has_user_function(options)
    cache_key = CacheKey(__name__, (name, options)) if is_builtin and not spec.is_cheap else None
    return Task(function, cache_key=cache_key, is_picklable=is_builtin, is_cheap=spec.is_cheap)


def make_user_task(function: Callable[..., ArrayLike]) -> Task:
    """Return the task of a user's function, which is never cached or sent to another process."""
    try:
        mask_parameter = inspect.signature(function).parameters.get("mask")
    except (TypeError, ValueError):  # Many compiled functions have no signature.
        mask_parameter = None
    return Task(partial(_call_user_function, function, mask_parameter), is_picklable=False)


def _call_user_function(
    function: Callable[..., ArrayLike], mask_parameter: inspect.Parameter | None, image: Array
) -> ArrayLike:
    """Call `function` on a copy of `image` in which masked pixels have the mean valid value."""
    pixels = np.array(image)
    if not np.ma.is_masked(image):
        if mask_parameter is not None and mask_parameter.default is mask_parameter.empty:
            return function(pixels, mask=np.ones(image.shape[:2], bool))
        return function(pixels)
    invalid_mask = np.ma.getmaskarray(image)
    valid_mask = ~np.atleast_3d(invalid_mask).any(axis=2)
    if not valid_mask.any():
        raise ValueError("the mask must leave at least one valid pixel; it leaves no pixels")
    pixels[~valid_mask] = pixels[valid_mask].mean(axis=0)
    if mask_parameter is None:
        return function(np.ma.MaskedArray(pixels, invalid_mask.copy()))
    return function(pixels, mask=valid_mask)


def _check_feature_count(name: str, count: int, first_name: str, expected_count: int) -> None:
    if count != expected_count:
        raise ValueError(f"{name}: {count} features, but {expected_count} for {first_name}")


def _run_task(task: Task, images: ImageSequence) -> Array:
    """Return the result for each image, stacked along the first axis."""
    if task.dtype is None:
        return np.array(list(images.apply(task.function)))

    def compute_vector(image: Array) -> Array:
        vector = np.asarray(task.function(image), task.dtype).ravel()
        if vector.size == 0 or not np.isfinite(vector).all():
            raise ValueError(f"a descriptor must return one or more finite features; got {vector}")
        return vector

    vectors = list(images.apply(compute_vector))
    for name, vector in zip(images.names, vectors, strict=True):
        _check_feature_count(name, len(vector), images.names[0], len(vectors[0]))
    return np.array(vectors)


def _run_batch(
    tasks: Sequence[Task], keys: Sequence[str], cache: Cache | None, batch: ImageSequence
) -> list[Array]:
    """Run each task on a few images, which are read once. An empty key bypasses the cache."""
    if any(keys) or len(tasks) > 1:
        batch = batch.load_into_memory()
    digests = " ".join(batch.compute_digests()) if any(keys) else ""
    results = []
    for task, key in zip(tasks, keys, strict=True):
        images = batch
        if batch.channel == "all" and task.channel is not None:
            images = batch.with_channel(task.channel)
        compute = partial(_run_task, task, images)
        results.append(cache.get_or_compute(key + digests, compute) if cache and key else compute())
    return results


def _get_batch_size(image_count: int, image_bytes: int) -> int:
    """Return a size that ignores the number of workers, because the cache stores whole batches."""
    min_size = min(_MIN_BATCH_BYTES // image_bytes, image_count // _MIN_BATCH_COUNT)
    max_size = min(_MAX_BATCH_BYTES // image_bytes, _MAX_BATCH_IMAGES)
    size = max(image_count // _TARGET_BATCH_COUNT, min_size)
    return max(1, min(size, max_size))


def _select_workers(
    tasks: Sequence[Task], image_count: int, pixel_count: int, jobs: int
) -> tuple[int, bool]:
    """Return the number of workers, and whether they are processes instead of threads."""
    if jobs == 1 or not all(task.is_picklable for task in tasks) or not is_default_backend():
        return jobs, False
    image_cost = pixel_count * sum(1 if task.is_cheap else _EXPENSIVE_PIXEL_COST for task in tasks)
    if image_count * image_cost >= _MIN_TOTAL_COST_FOR_PROCESSES:
        return jobs, True
    return (jobs if image_cost >= _MIN_IMAGE_COST_FOR_THREADS else 1), False


class Extractor:
    """Runs tasks on images with `jobs` workers, and caches the results in `cache_directory`.

    A cache entry is keyed on the pixels, their mask, the channel and the task's `CacheKey`.
    """

    def __init__(self, cache_directory: Path | None, jobs: int | None = None) -> None:
        self.cache = None if cache_directory is None else Cache(cache_directory)
        self.jobs = jobs

    def extract(self, task: Task | TaskProvider, images: ImageSequence, title: str = "") -> Array:
        """Return the results of one task, of shape (n_images, ...)."""
        task = task if isinstance(task, Task) else task.get_task()
        if images.channel != "all" and task.channel is not None:
            images = images.with_channel(task.channel)
        return self.extract_all([task], images, title)[0]

    def extract_all(
        self, tasks: Sequence[Task], images: ImageSequence, title: str = ""
    ) -> list[Array]:
        """Return the results of each task, reading each image once.

        A task's channel is applied only to images that are read under the channel "all".
        """
        if len(images) == 0:
            raise ValueError("at least one image is needed; got 0")
        cache_limit = get_cache_limit() if self.cache else 0
        keys = [self._get_key(task, images.channel) for task in tasks]
        batch_size = 1
        jobs = joblib.effective_n_jobs(self.jobs)
        use_processes = False
        if len(images) >= _MIN_IMAGES_TO_BATCH:
            first_image = next(images.apply(np.asarray))
            batch_size = _get_batch_size(len(images), max(1, first_image.nbytes))
            jobs, use_processes = _select_workers(tasks, len(images), first_image.size, jobs)
        starts = range(0, len(images), batch_size)
        batches = [images[start : start + batch_size] for start in starts]
        run_batch = partial(_run_batch, tasks, keys, self.cache)
        results = map_parallel(run_batch, batches, jobs, title, use_processes)

        outputs: list[Array] = []
        for blocks, start in zip(results, starts, strict=True):
            if not outputs:
                outputs = [np.empty((len(images), *x.shape[1:]), x.dtype) for x in blocks]
            for output, block in zip(outputs, blocks, strict=True):
                name = images.names[start]
                _check_feature_count(name, block[0].size, images.names[0], output[0].size)
                output[start : start + batch_size] = block
        if self.cache and any(keys):
            self.cache.trim(cache_limit)
        return outputs

    def _get_key(self, task: Task, image_channel: Channel) -> str:
        if self.cache is None or task.cache_key is None:
            return ""
        return task.cache_key.compute_hash(image_channel if task.channel is None else task.channel)
