"""Run work on threads or processes, or on the joblib backend that the caller configured."""

import os
import sys
import threading
import time
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import joblib
from joblib.parallel import LokyBackend, ThreadingBackend, get_active_backend
from threadpoolctl import ThreadpoolController

T = TypeVar("T")
R = TypeVar("R")
_PARENT_POLL_SECONDS = 0.5
_get_thread_pools = cache(ThreadpoolController)
_limit_lock = threading.RLock()  # Reentrant: garbage collection may close a generator under it.
_limit_counts: Counter[Hashable] = Counter()
_limiters: dict[Hashable, Any] = {}


@contextmanager
def _limit_thread_pools(user_api: str, scope: Hashable) -> Iterator[None]:
    """Limit `user_api` to one thread until the last overlapping call for `scope` exits."""
    with _limit_lock:
        _limit_counts[scope] += 1
        if scope not in _limiters:
            _limiters[scope] = _get_thread_pools().select(user_api=user_api).limit(limits=1)
    try:
        yield
    finally:
        with _limit_lock:
            _limit_counts[scope] -= 1
            if not _limit_counts[scope]:
                del _limit_counts[scope]
                _limiters.pop(scope).restore_original_limits()


@contextmanager
def limit_to_one_thread() -> Iterator[None]:
    """Limit BLAS (a process-wide setting) and OpenMP (a per-thread setting) to one thread."""
    with _limit_thread_pools("blas", None), _limit_thread_pools("openmp", threading.get_ident()):
        yield


def _is_interactive() -> bool:
    """Return True in a terminal or a live notebook, and False in a pipe or under papermill."""
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    kernel = getattr(shell, "kernel", None)
    if kernel:
        return bool(kernel.get_parent().get("content", {}).get("allow_stdin"))
    return sys.stderr is not None and sys.stderr.isatty()


def show_progress(items: Iterable[T], title: str, total: int | None = None) -> Iterator[T]:
    """Yield `items`. With a `title`, an interactive session shows a progress bar after 1 s."""
    if title and _is_interactive():
        from tqdm.auto import tqdm

        items = tqdm(items, title, total, leave=False, delay=1)
    yield from items


def is_default_backend() -> bool:
    """Return whether the caller left joblib's backend unconfigured."""
    default_backend = get_active_backend()[0]
    thread_backend = get_active_backend(prefer="threads")[0]
    return isinstance(default_backend, LokyBackend) and isinstance(thread_backend, ThreadingBackend)


def _start_worker(directory: Path, parent_pid: int) -> None:
    """Use the parent's working directory, and exit when the parent does, even if it is killed."""

    def exit_with_parent() -> None:
        while os.getppid() == parent_pid:
            time.sleep(_PARENT_POLL_SECONDS)
        os._exit(1)

    os.chdir(directory)
    if os.name == "posix":  # Elsewhere a process's parent never changes.
        threading.Thread(target=exit_with_parent, daemon=True).start()


def map_parallel(
    function: Callable[[T], R],
    items: Sequence[T],
    jobs: int | None,
    title: str = "",
    use_processes: bool = False,
) -> Iterator[R]:
    """Yield `function` of each item in order. The workers are threads by default."""
    options: dict[str, object] = {"prefer": "threads", "return_as": "generator"}
    if (
        use_processes and is_default_backend()
    ):  # joblib replaces its workers when `initargs` change.
        initargs = Path.cwd(), os.getpid()
        options |= {"prefer": "processes", "initializer": _start_worker, "initargs": initargs}
    elif not get_active_backend(prefer="threads")[0].supports_return_generator:
        options["return_as"] = "list"  # The multiprocessing backend, which cannot pickle closures.
        function = joblib.wrap_non_picklable_objects(function)
    parallel = joblib.Parallel(joblib.effective_n_jobs(jobs), max_nbytes=None, **options)
    with limit_to_one_thread():
        results = parallel(joblib.delayed(function)(item) for item in items)
        yield from show_progress(results, title, len(items))
