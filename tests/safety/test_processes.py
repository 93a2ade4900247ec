"""Forks, pools and the memory of a process. Each scenario is in `scenarios.py`."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

forks = pytest.mark.skipif(not hasattr(os, "fork"), reason="there is no fork")
reads_proc = pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")


@pytest.mark.parametrize(
    "name",
    [
        "pools",
        "traced_while_libraries_load",
        pytest.param("fork_beside_a_busy_thread", marks=forks),
        pytest.param("fork_while_locks_are_held", marks=forks),
        pytest.param("failed_allocations", marks=reads_proc),
        pytest.param("no_room_for_threads", marks=reads_proc),
        pytest.param("flat_memory", marks=reads_proc),
        pytest.param("code_is_freed", marks=reads_proc),
        pytest.param("buffers_are_freed", marks=reads_proc),
    ],
)
def test_scenario(name):
    command = [sys.executable, Path(__file__).with_name("scenarios.py"), name]
    settings = os.environ | {"WENGERT_NUM_THREADS": "3"}
    done = subprocess.run(command, env=settings, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr
