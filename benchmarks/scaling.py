"""How memory, preparation and the cost of a gradient grow with a loop or a sparse matrix."""

import multiprocessing
import os
import resource
import statistics
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor

import numpy as np
from scipy import optimize, sparse
from scipy.sparse.linalg import spsolve

import wengert as wg


def heat(k, u, steps):
    u = u.copy()
    for _ in range(steps):
        u[1:-1] += k[1:-1] * (u[2:] - 2 * u[1:-1] + u[:-2])
    return u @ u


def cholesky(a):
    a = a.copy()
    for i in range(len(a)):
        for j in range(i):
            a[i, j] = (a[i, j] - a[i, :j] @ a[j, :j]) / a[j, j]
        a[i, i] = np.sqrt(a[i, i] - a[i, :i] @ a[i, :i])
    return np.sum(np.tril(a))


def plate(conductance, ends, source):
    """Assemble a grid of conductors, multiply by the matrix, and solve with it."""
    i, j = ends
    rows, columns = np.concatenate([i, j, i, j]), np.concatenate([i, j, j, i])
    values = np.concatenate([conductance, conductance, -conductance, -conductance])
    K = sparse.coo_array((values, (rows, columns))).tocsc() + 1e-3 * sparse.eye_array(len(source))
    u = spsolve(K, source + K @ source)
    return u @ u


def arrowhead(x):
    """Its Jacobian has a dense row, a dense column and a diagonal."""
    y = np.empty_like(x)
    y[0] = x @ x
    for i in range(1, len(x)):
        y[i] = x[0] * np.sin(x[i])
    return y


def grid(side):
    node = np.arange(side * side).reshape(side, side)
    ends = np.hstack([[lines[:-1].ravel(), lines[1:].ravel()] for lines in (node, node.T)])
    return np.linspace(1, 2, ends.shape[1]), ends, np.sin(np.arange(node.size))


def measure_plate(side):
    arguments = grid(side)
    start = time.perf_counter()
    gradient = wg.prepare(wg.grad(plate), *arguments)
    gradient(*arguments)
    first, later = time.perf_counter() - start, seconds(gradient, *arguments)
    print(
        f"Gradient through a solve with {side**2:,} unknowns: {first:.1f} s to prepare and call,"
        f" then {later:.2f} s, peak {peak_mebibytes():.0f} MiB",
        flush=True,
    )


def peak_mebibytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024  # Kilobytes on Linux.


def seconds(function, *args):
    start = time.perf_counter()
    function(*args)
    return time.perf_counter() - start


def rod(cells):
    return np.full(cells, 0.2), np.sin(0.01 * np.arange(cells))


def import_seconds():
    script = "import numpy, time; t = time.time(); import wengert; print(time.time() - t)"
    return float(subprocess.check_output([sys.executable, "-c", script]))


def main():
    os.environ["WENGERT_CACHE"] = "0"
    print(f"Import, after NumPy's: {statistics.median(import_seconds() for _ in range(9)):.2f} s")
    for side in (316, 1000):  # Each in a process of its own, for the sake of its peak.
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            process.submit(measure_plate, side).result()

    # Before the rest, while the peak of this process is still its own.
    taken = seconds(wg.grad(heat), *rod(40_000), 20_000)
    peak = peak_mebibytes()
    print(f"Gradient of 20,000 steps on 40,000 cells: {taken:.1f} s, peak {peak:.0f} MiB")

    for steps in (1000, 1_000_000):
        times = [seconds(wg.prepare, wg.grad(heat), *rod(20), steps) for _ in range(5)]
        print(f"Preparing the gradient of {steps:,} steps: {1e3 * statistics.median(times):.0f} ms")

    for name, g, n in [
        ("Hessian of scipy.optimize.rosen", wg.hessian(optimize.rosen, sparse=True), 500_000),
        ("Jacobian of an arrowhead, as a loop", wg.jacobian(arrowhead, sparse=True), 200_000),
    ]:
        x, start = np.linspace(1, 2, n), time.perf_counter()
        (g := wg.prepare(g, x))(x)
        first, later = time.perf_counter() - start, min(seconds(g, x) for _ in range(5))
        print(f"Sparse {name}, n = {n:,}: {first:.1f} s to prepare and call, then {later:.3f} s")

    for n in (100, 1000):
        b = np.random.default_rng(0).normal(size=(n, n))
        a = b @ b.T / n + np.eye(n)
        function, gradient = wg.prepare(cholesky, a), wg.prepare(wg.grad(cholesky), a)
        ratio = statistics.median(seconds(gradient, a) / seconds(function, a) for _ in range(21))
        print(f"In-place Cholesky, n = {n:,}: the gradient takes {ratio:.1f} prepared calls")


if __name__ == "__main__":
    main()
