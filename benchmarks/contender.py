"""One implementation of one workload, in a process of its own, timed on request."""

import copy
import functools
import importlib
import itertools
import multiprocessing
import os
import time
import traceback

import numpy as np

WENGERT, DIRECT, PLAIN = "wengert", "unprepared", "plain function"
DISTINCT_INPUTS = 4


class Failed(Exception):
    """The process raised an error, or died."""


class Contender:
    """wengert, the plain function or a port. Starting it makes the first call."""

    def __init__(self, workload, name, size, cache):
        self.name = name
        self.samples = []  # Seconds per call, one for each round.
        context = multiprocessing.get_context("spawn")
        self._pipe, theirs = context.Pipe()
        self._process = context.Process(target=_serve, args=(theirs, workload, name, size, cache))
        self._process.start()
        theirs.close()
        self.first_call, self.results = self._reply()

    def time_round(self, seconds):
        self._pipe.send(seconds)
        self.samples.append(self._reply())

    def close(self):
        self._pipe.close()
        self._process.join()

    def _reply(self):
        try:
            reply = self._pipe.recv()
        except EOFError:
            reply = Failed(f"the process of {self.name} died")
        if isinstance(reply, Exception):
            self.close()
            raise reply
        return reply


def _serve(pipe, workload, name, size, cache):
    os.environ["WENGERT_CACHE"] = cache
    try:
        function, calls, first_call = _start(workload, name, size)
        pipe.send((first_call, [copy.copy(function(*call)) for call in calls[-2:]]))
        estimate = _seconds_per_call(function, calls, len(calls))
        while True:
            count = max(1, round(pipe.recv() / estimate))
            function(*calls[-1])  # The others have had the caches since the last round.
            estimate = _seconds_per_call(function, calls, count)
            pipe.send(estimate)
    except EOFError:
        pass
    except Exception:
        pipe.send(Failed(f"{name} raised\n{traceback.format_exc()}"))


def _seconds_per_call(function, calls, count):
    sequence = list(itertools.islice(itertools.cycle(calls), count))
    start = time.perf_counter()
    for call in sequence:
        function(*call)
    return (time.perf_counter() - start) / count


def _start(workload_name, name, size):
    """The function, the arguments to call it with in turn, and the time to its first result."""
    workload = importlib.import_module(f"workloads.{workload_name}")
    workload.make = functools.cache(workload.make)  # Ports call it too, and are not charged for it.
    f, x0, args = workload.make(size)
    noise = np.random.default_rng(1).normal(size=(DISTINCT_INPUTS, *x0.shape))
    inputs = [x0 * (1 + 1e-3 * change) for change in noise]

    if name in (WENGERT, DIRECT):
        import wengert as wg

        if name == DIRECT:
            return _first_call(lambda: derivative_of(f, workload.KIND), args, inputs)
        return _first_call(
            lambda: wg.prepare(derivative_of(f, workload.KIND), x0, *args), args, inputs
        )
    if name == PLAIN:
        return _first_call(lambda: f, args, inputs)
    port = importlib.import_module(f"peers.{workload_name}").PORTS[name]
    framework = name.partition("_")[0]
    if framework in ("jax", "torch", "casadi"):  # Importing is not part of anyone's first call.
        importlib.import_module(framework)
    return _first_call(lambda: port(size), (), inputs)


def derivative_of(f, kind):
    import wengert as wg

    if kind == "gradient":
        return wg.grad(f)
    return {"sparse_jacobian": wg.jacobian, "sparse_hessian": wg.hessian}[kind](f, sparse=True)


def _first_call(build, args, inputs):
    calls = [(x, *args) for x in inputs]
    start = time.perf_counter()
    function = build()
    function(*calls[0])
    return function, calls, time.perf_counter() - start
