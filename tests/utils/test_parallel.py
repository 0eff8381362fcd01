import os
import subprocess
import sys
import time
from contextlib import suppress

import joblib
import psutil
import pytest
import threadpoolctl
from jupyter_client.kernelspec import KernelSpecManager
from jupyter_client.manager import KernelManager

from textonlib._utils.parallel import limit_to_one_thread, map_parallel

#: A command whose two workers print their process ids, and then sleep.
SLEEPING_COMMAND = """
import os, sys, time
from textonlib import cli
from textonlib._utils.parallel import map_parallel

def print_pid_and_sleep(_):
    os.write(1, b"%d\\n" % os.getpid())
    time.sleep(100)

def manage_cache(action):
    list(map_parallel(print_pid_and_sleep, range(2), 2, use_processes=True))

cli.cache.manage_cache = manage_cache
sys.exit(cli.main(["cache"]))
"""
PROGRESS_CODE = """
import time
from textonlib._utils.parallel import show_progress
for _ in show_progress(range(2), "slow work"):
    time.sleep(0.6)
"""


@pytest.mark.parametrize("processes", [False, True])
@pytest.mark.parametrize(
    ("config", "is_same_process"),
    [
        ({"backend": "multiprocessing"}, False),
        ({"backend": "loky"}, False),
        ({"backend": "threading"}, True),
        ({"require": "sharedmem"}, True),
    ],
)
@pytest.mark.filterwarnings("ignore:.*fork")
def test_map_parallel_uses_configured_backend(config, is_same_process, processes):
    with joblib.parallel_config(n_jobs=2, **config):
        results = list(
            map_parallel(lambda i: (i, os.getpid()), range(5), None, use_processes=processes)
        )
    assert [i for i, _ in results] == list(range(5))
    assert {pid == os.getpid() for _, pid in results} == {is_same_process}


def has_exited(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() == psutil.STATUS_ZOMBIE
    return True


@pytest.mark.skipif(os.name != "posix", reason="needs signals")
@pytest.mark.parametrize(("method_name", "status"), [("terminate", 143), ("kill", -9)])
def test_workers_exit_with_parent(method_name, status):
    with subprocess.Popen(
        [sys.executable, "-c", SLEEPING_COMMAND], stdout=subprocess.PIPE
    ) as command:
        workers = [psutil.Process(int(command.stdout.readline())) for _ in range(2)]
        getattr(command, method_name)()
        assert command.wait() == status
    deadline = time.monotonic() + 30
    while not all(map(has_exited, workers)):
        assert time.monotonic() < deadline
        time.sleep(0.1)


def test_progress_bar_needs_interactive_notebook():
    manager = KernelManager(kernel_spec_manager=KernelSpecManager(kernel_dirs=[]))
    manager.start_kernel()
    client = manager.client()
    outputs = {False: [], True: []}
    try:
        client.start_channels()
        client.wait_for_ready(60)
        for allow_stdin, messages in outputs.items():
            client.execute_interactive(
                PROGRESS_CODE, allow_stdin=allow_stdin, output_hook=messages.append
            )
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)
    assert {message["msg_type"] for message in outputs[False]} == {"status", "execute_input"}
    assert "display_data" in {message["msg_type"] for message in outputs[True]}


def get_blas_thread_counts():
    pools = threadpoolctl.ThreadpoolController().select(user_api="blas")
    return {pool["num_threads"] for pool in pools.info()}


def test_overlapping_thread_limits_restore_blas():
    with threadpoolctl.threadpool_limits(2, user_api="blas"):
        first_limit = limit_to_one_thread()
        second_limit = limit_to_one_thread()
        first_limit.__enter__()
        second_limit.__enter__()
        first_limit.__exit__(None, None, None)
        counts_during_overlap = get_blas_thread_counts()
        second_limit.__exit__(None, None, None)
        assert 1 in counts_during_overlap
        assert get_blas_thread_counts() == {2}
