"""The threads that share a kernel. They live in generated code, and never touch Python.

A job is a function and a number of chunks. Each thread has a range of chunks, so that it meets the
same data from one kernel to the next, and then takes from the others' ranges. The caller works too,
and never waits for a thread that has not begun. An idle thread spins briefly and then sleeps.
"""

import atexit
import ctypes
import os
import platform
import time
from functools import cache
from typing import Any

import numpy as np

from wengert.backends.native import cpython, jit
from wengert.backends.native.code import Function, Module, Value
from wengert.ir import INT
from wengert.locks import LOADING

MOST_THREADS = 64
_SPINS = 4000  # About 100 µs.

# The state is a table of 64-bit words, with a row of two cache lines for each thread.
_BUSY, _STARTED, _ALIVE, _QUIT, _FUNCTION, _CONTEXT = range(6)
_GENERATION, _OPEN, _INSIDE, _FIRST_ROW, _ROW = 16, 17, 32, 48, 16
_NEXT, _END, _ASLEEP, _LOCK = range(4)


@cache
def thread_count() -> int:
    for name in ("WENGERT_NUM_THREADS", "OMP_NUM_THREADS"):
        if (setting := os.environ.get(name, "").partition(",")[0].strip()).isdigit():
            return min(max(1, int(setting)), MOST_THREADS)
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(cores or 1, MOST_THREADS)


class _Writer:
    """One function of the pool."""

    def __init__(self, module: Module, state: str, heading: str) -> None:
        self.code = Function(module, heading.split("@")[1].partition("(")[0], heading)
        self.state = state

    def _word(self, k: Value | int) -> str:
        return self.code.assign(f"getelementptr i64, ptr {self.state}, {self.code.integer(k)}")

    def get(self, k: Value | int) -> Value:
        text = self.code.assign(f"load atomic i64, ptr {self._word(k)} seq_cst, align 8")
        return Value(self.code, text, INT)

    def change(self, how: str, k: Value | int, operand: Value | int) -> Value:
        """It gives the old value."""
        text = f"atomicrmw {how} ptr {self._word(k)}, {self.code.integer(operand)} seq_cst"
        return Value(self.code, self.code.assign(text), INT)

    def put(self, k: Value | int, value: Value | int) -> None:
        """For what a later atomic change will publish."""
        self.code.line(
            f"store atomic {self.code.integer(value)}, ptr {self._word(k)} release, align 8"
        )

    def pointer(self, k: Value | int) -> str:
        return self.code.assign(f"inttoptr {self.get(k)} to ptr")

    def python(self, name: str, result: str, *arguments: str) -> str:
        self.code.module.symbols[name] = cpython.api_address(name)
        return self.code.invoke(name, result, *arguments)

    def pause(self) -> None:
        if platform.machine().lower() in ("x86_64", "amd64"):
            self.code.invoke("llvm.x86.sse2.pause", "void")
        elif platform.machine().lower() in ("aarch64", "arm64"):
            self.code.invoke("llvm.aarch64.hint", "void", "i32 1")


def _row(thread: Value) -> Value:
    return thread * _ROW + _FIRST_ROW


_FOREVER = 2**62


def _write_work(w: _Writer, count: int) -> None:
    code, me = w.code, Value(w.code, "%thread", INT)
    with code.counting(count) as k:
        row, end = _row((me + k) % count), code.fresh("exhausted")
        with code.counting(_FOREVER, end=end):
            code.leave_if(w.get(row + _NEXT) >= w.get(row + _END), end)
            chunk = w.change("add", row + _NEXT, 1)
            code.leave_if(chunk >= w.get(row + _END), end)
            code.invoke(w.pointer(_FUNCTION), "void", f"ptr {w.pointer(_CONTEXT)}", chunk, me)
    code.line("ret void")


def _write_worker(w: _Writer) -> None:
    code = w.code
    me = Value(code, code.assign("ptrtoint ptr %number to i64"), INT)
    row = _row(me)
    with code.counting(_FOREVER, end="quit"):
        seen = w.get(_GENERATION)
        code.leave_if(w.get(_QUIT).differs(0), "quit")
        w.change("add", _INSIDE, 1)
        with code.when(w.get(_OPEN).differs(0)):
            code.invoke("@work", "void", me)
        w.change("sub", _INSIDE, 1)
        with code.counting(_SPINS, end="spun"):
            code.leave_if(w.get(_GENERATION).differs(seen), "spun")
            w.pause()
        with code.when(w.get(_GENERATION).equals(seen)):
            w.change("xchg", row + _ASLEEP, 1)
            # If a job came meanwhile, whoever clears the flag first decides whether we are woken.
            with code.when(w.get(_GENERATION).differs(seen)):
                code.leave_if(w.change("xchg", row + _ASLEEP, 0).differs(0), "awake")
            w.python("PyThread_acquire_lock", "i32", f"ptr {w.pointer(row + _LOCK)}", "i32 1")
            code.jump("awake")
            code.label("awake")
    w.change("sub", _ALIVE, 1)
    code.line("ret void")


def _write_wake(w: _Writer, count: int) -> None:
    w.change("add", _GENERATION, 1)
    with w.code.counting(count) as thread:
        row = _row(thread)
        with w.code.when(w.get(row + _ASLEEP).differs(0)):
            with w.code.when(w.change("xchg", row + _ASLEEP, 0).differs(0)):
                w.python("PyThread_release_lock", "void", f"ptr {w.pointer(row + _LOCK)}")
    w.code.line("ret void")


def _write_share(w: _Writer, count: int) -> None:
    code, chunks = w.code, Value(w.code, "%chunks", INT)
    code.leave_if(w.change("xchg", _BUSY, 1).differs(0), "alone")
    with code.when(w.get(_STARTED).equals(0), rarely=True):
        w.put(_STARTED, 1)
        with code.counting(count - 1) as k:
            number = code.assign(f"inttoptr {k + 1} to ptr")
            started = w.python("PyThread_start_new_thread", "i64", "ptr @worker", f"ptr {number}")
            w.change("add", _ALIVE, Value(code, started, INT).differs(-1).to(INT))
    for word, name in ((_FUNCTION, "%function"), (_CONTEXT, "%context")):
        w.put(word, Value(code, code.assign(f"ptrtoint ptr {name} to i64"), INT))
    with code.counting(count) as thread:
        w.put(_row(thread) + _NEXT, chunks * thread / count)
        w.put(_row(thread) + _END, chunks * (thread + 1) / count)
    w.change("xchg", _OPEN, 1)
    code.invoke("@wake", "void")
    code.invoke("@work", "void", "i64 0")
    w.change("xchg", _OPEN, 0)
    with code.counting(_FOREVER, end="joined"):
        code.leave_if(w.get(_INSIDE).equals(0), "joined")
        w.pause()
    w.put(_BUSY, 0)
    code.line("ret void")
    code.label("alone")  # Another program has the threads.
    with code.counting(chunks) as chunk:
        code.invoke("%function", "void", "ptr %context", chunk, "i64 0")
    code.line("ret void")


class _Pool:
    def __init__(self) -> None:
        count, module = thread_count(), Module()
        self.state = np.zeros(_FIRST_ROW + _ROW * count, np.int64)
        state = module.address_of(self.state, self.state.ctypes.data)
        _write_work(_Writer(module, state, "define internal void @work(i64 %thread)"), count)
        _write_worker(_Writer(module, state, "define internal void @worker(ptr %number)"))
        _write_wake(_Writer(module, state, "define void @wake()"), count)
        heading = "define void @share(ptr %function, ptr %context, i64 %chunks)"
        _write_share(_Writer(module, state, heading), count)
        self.library: Any = jit.link(module, ["share", "wake"])
        self._reset()
        atexit.register(self._stop)
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(before=self._stop, after_in_child=self._reset)

    def _reset(self) -> None:
        self.state[:] = 0
        self.state[_FIRST_ROW + _LOCK :: _ROW] = [
            cpython.held_lock() for _ in range(thread_count())
        ]

    def _stop(self) -> None:
        """A fork would lose the threads, and an exit their code. The next job starts new ones."""
        self.state[_QUIT] = 1
        while self.state[_ALIVE] > 0:
            ctypes.CFUNCTYPE(None)(self.library["wake"])()
            time.sleep(1e-4)
        self.state[[_QUIT, _STARTED]] = 0


_pool: list[_Pool] = []


def share_address() -> int:
    """Of `share(function, context, chunks)`, which calls `function(context, chunk, thread)`."""
    with LOADING:
        if not _pool:
            _pool.append(_Pool())
    return int(_pool[0].library["share"])
