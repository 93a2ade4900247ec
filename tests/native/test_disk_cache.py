"""The cache of machine code: it saves compiling, and nothing about it can change a result."""

import os
import subprocess
import sys

import numpy as np
import pytest

import wengert as wg
from wengert.backends.native import disk_cache, jit

pytestmark = pytest.mark.skipif(os.name != "posix", reason="it looks at owners and modes")

SCRIPT = """
import sys
import numpy as np
import scipy.special
import wengert as wg
from wengert.backends.native import jit

def f(x):
    u = x.copy()
    for _ in range(10):
        u[1:] += 0.1 * np.sin(u[:-1])
    return np.sum(u @ np.outer(u, scipy.special.j0(x)))

compiled, optimise = [], jit._optimise
jit._optimise = lambda *args: compiled.append(optimise(*args))
if "full" in sys.argv:
    import resource
    resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))
x = np.linspace(0, 1, 50)
slope = (f(x * (1 + 1e-6)) - f(x * (1 - 1e-6))) / 2e-6
assert abs(wg.prepare(wg.grad(f), x)(x) @ x / slope - 1) < 1e-7
print(len(compiled))
"""


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("WENGERT_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def compiles(monkeypatch):
    """Prepares one function, checks it, and tells whether LLVM had to compile."""
    calls, optimise = [], jit._optimise
    monkeypatch.setattr(jit, "_optimise", lambda *args: calls.append(optimise(*args)))

    def prepare():
        calls.clear()
        assert wg.prepare(wg.grad(lambda x: x @ x), np.ones(2))(np.arange(2.0)).tolist() == [0, 2]
        return bool(calls)

    return prepare


def entries(folder):
    return [path for path in folder.rglob("*") if path.is_file()]


def start(*arguments):
    return subprocess.Popen(
        [sys.executable, "-B", "-c", SCRIPT, *arguments], stdout=subprocess.PIPE
    )


def compilations(process):
    printed = process.communicate()[0]
    assert process.returncode == 0
    return int(printed)


def test_processes_share_it(folder):
    assert sum(map(compilations, [start(), start()])) > 0
    assert compilations(start()) == 0
    assert all(path.stat().st_mode & 0o077 == 0 for path in [folder, *folder.rglob("*")])


def test_a_full_disk(folder):
    assert compilations(start("full")) > 0
    assert entries(folder) == []


@pytest.mark.parametrize(
    "damage", [lambda b: b"", lambda b: b[:-9], lambda b: b[:99] + b[99:][::-1]]
)
def test_a_corrupt_entry_is_made_again(folder, compiles, damage):
    assert compiles()
    (entry,) = entries(folder)
    entry.write_bytes(damage(entry.read_bytes()))
    assert compiles()
    assert not compiles()


def test_another_processor_has_its_own_entries(folder, compiles, monkeypatch):
    assert compiles()
    other = jit.processor()._replace(name="another")
    monkeypatch.setattr(jit, "processor", lambda: other)
    assert compiles()
    assert len(entries(folder)) == 2


def test_a_folder_that_others_can_write_to_is_not_used(folder, compiles):
    assert compiles()
    folder.chmod(0o777)
    assert compiles()


def test_a_read_only_folder_is_read(folder, compiles, monkeypatch):
    def refuse(*args, **kwargs):
        raise PermissionError  # A mode would not stop root.

    assert compiles()
    monkeypatch.setattr(os, "utime", refuse)
    monkeypatch.setattr(disk_cache.tempfile, "mkstemp", refuse)
    assert not compiles()
    entries(folder)[0].unlink()
    assert compiles()


def test_it_may_be_missing_or_off(folder, compiles, monkeypatch):
    folder.write_text("a file is in the way")
    assert compiles()
    monkeypatch.setenv("WENGERT_CACHE", "0")
    assert compiles()
    assert compiles()


def test_the_least_recently_used_make_room(folder, monkeypatch):
    monkeypatch.setattr(disk_cache, "MOST_BYTES", 16 * 3500)
    for k in range(10):
        disk_cache.store(f"a{k}", bytes(1000))
        os.utime(folder / "code-a" / f"a{k}", (k, k))
        assert disk_cache.load("a0") == bytes(1000)
    assert sorted(path.name for path in entries(folder)) == ["a0", "a8", "a9"]
