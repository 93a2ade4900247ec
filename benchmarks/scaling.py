"""How memory, preparation and the cost of a gradient grow with the length of a loop."""

import resource
import statistics
import time

import numpy as np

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


def seconds(function, *args):
    start = time.perf_counter()
    function(*args)
    return time.perf_counter() - start


def rod(cells):
    return np.full(cells, 0.2), np.sin(0.01 * np.arange(cells))


def main():
    # First, while the peak of the process is still its own.
    taken = seconds(wg.grad(heat), *rod(40_000), 20_000)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024  # Kilobytes on Linux.
    print(f"Gradient of 20,000 steps on 40,000 cells: {taken:.1f} s, peak {peak:.0f} MiB")

    for steps in (1000, 1_000_000):
        times = [seconds(wg.prepare, wg.grad(heat), *rod(20), steps) for _ in range(5)]
        print(f"Preparing the gradient of {steps:,} steps: {1e3 * statistics.median(times):.0f} ms")

    for n in (100, 1000):
        b = np.random.default_rng(0).normal(size=(n, n))
        a = b @ b.T / n + np.eye(n)
        function, gradient = wg.prepare(cholesky, a), wg.prepare(wg.grad(cholesky), a)
        ratio = statistics.median(seconds(gradient, a) / seconds(function, a) for _ in range(21))
        print(f"In-place Cholesky, n = {n:,}: the gradient takes {ratio:.1f} prepared calls")


if __name__ == "__main__":
    main()
