"""Integrate the stiff Brusselator on a grid with `solve_ivp`, with and without our Jacobian.

    python examples/reaction_diffusion.py [CELLS_PER_SIDE]

The right-hand side is plain NumPy. wengert finds which of its Jacobian's entries can be other than
0, and gives SciPy a sparse matrix. Left to itself, SciPy takes a dense one by finite differences.
"""

import sys
import time

import numpy as np
from scipy.integrate import solve_ivp

import wengert as wg

FEED, RATE, DIFFUSIVITY, END = 1.0, 3.4, 0.1, 10.0


def laplacian(w):
    neighbours = np.roll(w, 1, 0) + np.roll(w, -1, 0) + np.roll(w, 1, 1) + np.roll(w, -1, 1)
    return len(w) ** 2 * (neighbours - 4 * w)


def rates(t, y, n):
    u, v = y.reshape(2, n, n)
    reaction = u**2 * v
    du = FEED + reaction - (RATE + 1) * u + DIFFUSIVITY * laplacian(u)
    dv = RATE * u - reaction + DIFFUSIVITY * laplacian(v)
    return np.concatenate([du.ravel(), dv.ravel()])


def solved(label, y0, n, **options):
    start = time.perf_counter()
    found = solve_ivp(rates, (0, END), y0, "BDF", args=(n,), rtol=1e-6, atol=1e-8, **options)
    seconds = time.perf_counter() - start
    mean = found.y[: n * n, -1].mean()
    print(f"{label:<42}{seconds:7.2f} s{found.njev:6} Jacobians   mean u {mean:.5f}")
    return found.y[:, -1]


def main(n=24):
    x, y = np.indices((n, n)) / n
    y0 = np.concatenate([22 * (y * (1 - y)) ** 1.5, 27 * (x * (1 - x)) ** 1.5], axis=None)
    start = time.perf_counter()
    jacobian = wg.prepare(wg.jacobian(rates, 1, sparse=True), 0.0, y0, n)
    print(f"{len(y0)} unknowns; the Jacobian took {time.perf_counter() - start:.2f} s to prepare")
    return [
        solved("wengert's sparse Jacobian", y0, n, jac=jacobian),
        solved(
            "finite differences, on wengert's pattern", y0, n, jac_sparsity=jacobian(0.0, y0, n)
        ),
        solved("finite differences", y0, n),
    ]


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
