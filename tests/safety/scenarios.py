"""Programs that need a process of their own. Run one by its name: it fails by an assertion."""

import functools
import gc
import importlib
import multiprocessing
import os
import signal
import sys
import threading
import time
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from numpy.testing import assert_allclose

import wengert as wg
from wengert.backends import cost

LARGE = np.linspace(0, 9, 300_000)


def waves(x):
    return np.sum(np.sin(x))


@wg.jit
def slopes(x):
    return wg.grad(waves)(x)


def in_a_child(job):
    with warnings.catch_warnings(action="ignore"):  # Python warns of a fork beside threads.
        child = os.fork()
    if child == 0:
        signal.alarm(60)  # A deadlock must end as a failure.
        try:
            job()
        except BaseException:
            sys.excepthook(*sys.exc_info())
            os._exit(1)
        os._exit(0)
    assert os.waitpid(child, 0)[1] == 0


def captures_and_compiles(k=0):
    def looping(x):
        for _ in range(20):
            x = x if x[0] > 100 else x + 1
        return waves(x[k:])

    fresh = type(looping)(
        looping.__code__.replace(co_name=f"f{k}"), globals(), closure=looping.__closure__
    )
    assert_allclose(
        wg.prepare(wg.grad(fresh), LARGE)(LARGE)[k:], np.cos(LARGE[k:] + 20), atol=1e-12
    )
    leaf = wg.Tensor([2.0], requires_grad=True)
    (leaf * leaf).sum().backward()
    assert leaf.grad.item() == 4


def fork_beside_a_busy_thread():
    """The first fork precedes the worker threads. The others meet whatever is going on."""
    in_a_child(captures_and_compiles)
    is_over, failures = threading.Event(), []
    threading.excepthook = failures.append

    def keep_busy():
        for k in range(1, 10**6):
            captures_and_compiles(k)
            for _ in range(20):
                assert_allclose(slopes(LARGE), np.cos(LARGE), atol=1e-15)
            if is_over.is_set():
                return

    (busy := threading.Thread(target=keep_busy, daemon=True)).start()
    for k in range(int(os.environ.get("FORKS", 4))):
        time.sleep(0.03)
        in_a_child(functools.partial(captures_and_compiles, 1000 + k))
    is_over.set()
    busy.join()
    assert not failures


def fork_while_locks_are_held():
    from wengert.capture import driver, flow, hints, variants
    from wengert.eager import core
    from wengert.primitives import blas_threads

    locks = [driver._depth_lock, hints._lock, variants._lock, core._lock, blas_threads._lock]
    for kind in (x for x in vars(flow).values() if isinstance(x, type)):
        cached = (x for x in vars(kind).values() if isinstance(x, functools.cached_property))
        locks += [x.lock for x in cached if hasattr(x, "lock")]
    holder = threading.Thread(target=lambda: [lock.acquire() for lock in locks] and time.sleep(60))
    holder.daemon = True
    holder.start()
    time.sleep(0.05)

    def job():
        with blas_threads.one_blas_thread():
            captures_and_compiles()

    in_a_child(job)


def traced_while_libraries_load():
    """A module is in `sys.modules` long before it is whole."""
    sys.setswitchinterval(1e-4)  # An import lets go of the interpreter at every file.
    with ThreadPoolExecutor(1) as pool:
        for name in "pandas", "scipy.sparse.linalg", "scipy.stats":
            loading = pool.submit(importlib.import_module, name)
            while not loading.done():
                assert_allclose(wg.prepare(wg.grad(waves), 1.0, backend="numpy")(1.0), np.cos(1))
                assert_allclose(wg.grad(waves, engine="complex_step")(1.0), np.cos(1))
    normal = loading.result().norm
    assert_allclose(wg.grad(normal.logpdf)(2.0), -2)


def pools():
    prepared, points = wg.prepare(wg.grad(waves), LARGE), [LARGE, 2 * LARGE]
    prepared(LARGE)
    for method in {"fork", "spawn"} & {*multiprocessing.get_all_start_methods()}:
        with multiprocessing.get_context(method).Pool(1) as pool:
            for function in prepared, slopes, wg.jit(wg.grad(waves)), wg.grad(waves):
                found = pool.map_async(function, points).get(30)
                assert_allclose(found, np.cos(points), atol=1e-15)


def resident_bytes(field=1):
    with open("/proc/self/statm") as file:
        return int(file.read().split()[field]) * os.sysconf("SC_PAGESIZE")


def failed_allocations():
    import resource

    def outer(x):
        return np.outer(x, x)

    def sorted_outer(x):
        return np.sum(np.sort(outer(x))[:, 0])

    def growing(x, n):
        return np.sum(np.cumsum(np.ones(n[0]) * x[0])[::2])

    x, n = np.linspace(1, 2, 3000), np.array([10**7])
    jobs = [
        (wg.prepare(outer, x), [x], outer),
        (wg.prepare(sorted_outer, x), [x], sorted_outer),
        (wg.prepare(wg.grad(sorted_outer), x), [x], lambda x: 1 + x.sum() * (x == 1)),
        (wg.prepare(growing, x, np.array([3])), [x, n], growing),
    ]
    usual = resource.getrlimit(resource.RLIMIT_AS)
    for function, args, reference in jobs:
        for room in 2**20, 2**25:  # The first has no room for a thread's stack either.
            resource.setrlimit(resource.RLIMIT_AS, (resident_bytes(0) + room, usual[1]))
            try:
                function(*args)
            except MemoryError:
                pass
            else:
                raise AssertionError(f"{function} found its memory")
            resource.setrlimit(resource.RLIMIT_AS, usual)
        assert_allclose(function(*args), reference(*args))


def no_room_for_threads():
    import resource

    prepared, expected = wg.prepare(waves, LARGE), waves(LARGE)
    usual = resource.getrlimit(resource.RLIMIT_AS)
    resource.setrlimit(resource.RLIMIT_AS, (resident_bytes(0) + 2**20, usual[1]))
    found = prepared(LARGE)
    resource.setrlimit(resource.RLIMIT_AS, usual)
    assert_allclose([found, prepared(LARGE)], expected)


def growth(job, count):
    """Free lists fill up in the first half of the calls. A leak goes on in the second."""
    for _ in range(2):
        before = resident_bytes()
        for _ in range(count // 2):
            job()
    return resident_bytes() - before


def flat_memory():
    """A leak of one small block a call would pass each bound."""
    cost.compiling_seconds = lambda program: 0.0  # Or the clock would decide which half compiles.
    x, leaf = np.linspace(0, 1, 400)[::2], wg.Tensor(np.ones(200), requires_grad=True)
    native = wg.prepare(wg.value_and_grad(lambda x: waves(np.cumsum(x))), x)
    calls_back = wg.prepare(lambda x: np.sort(x)[3], x)
    inverse = wg.prepare(wg.grad(lambda a: np.linalg.inv(a).sum()), np.eye(2))

    def fails():
        try:
            inverse(np.zeros((2, 2)))
        except np.linalg.LinAlgError:
            return
        raise AssertionError("it has inverted zero")

    jobs = [(lambda: native(x), 100_000), (lambda: calls_back(x), 10_000), (fails, 10_000)]
    for job, count in (*jobs, (lambda: (leaf * leaf).sum().backward(), 12_000)):
        assert growth(job, count) < 2**17, job


def pages_of_compiled_code():
    with open("/proc/self/maps") as file:
        spans = [f[0].split("-") for f in map(str.split, file) if "x" in f[1] and len(f) == 5]
    return sum(int(end, 16) - int(start, 16) for start, end in spans) // os.sysconf("SC_PAGESIZE")


def code_is_freed():
    os.environ["WENGERT_CACHE"] = "0"

    def once():
        function = wg.prepare(lambda x: 2 * x, 1.0)
        assert function(3.0) == 6
        return function

    once()
    gc.collect()
    before, functions = pages_of_compiled_code(), [once() for _ in range(5)]
    assert pages_of_compiled_code() >= before + len(functions)
    del functions
    gc.collect()
    assert pages_of_compiled_code() == before
    gc.freeze()
    assert growth(lambda: (once(), gc.collect()), 40) < 20 * 2**15  # Nor does LLVM keep much.


def buffers_are_freed():
    x = np.ones(5 * 10**6)  # Past what malloc keeps for itself.

    def once():
        assert wg.prepare(lambda x: np.cumsum(x)[::7].max(), x)(x) > 0
        gc.collect()

    once()
    assert growth(once, 4) < x.nbytes / 2


if __name__ == "__main__":
    globals()[sys.argv[1]]()
