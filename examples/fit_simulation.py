"""Recover the conductivity along a rod from its temperature, with SciPy's optimiser.

The simulation is plain NumPy: a loop over time steps that writes in place. It is fitted twice,
with wengert's gradient and with SciPy's finite differences.
"""

import time

import numpy as np
from scipy.optimize import minimize

import wengert as wg

CELLS, STEPS, STEPS_PER_READING = 41, 400, 20


def simulate(conductivity, initial):
    """Temperatures in an insulated rod, with one conductivity between each pair of cells."""
    u = initial.copy()
    flux = np.zeros(CELLS + 1)
    readings = np.zeros((STEPS // STEPS_PER_READING, CELLS))
    for k in range(len(readings)):
        for _ in range(STEPS_PER_READING):
            flux[1:-1] = conductivity * (u[1:] - u[:-1])
            u += 0.02 * (flux[1:] - flux[:-1])
        readings[k] = u
    return readings


def misfit(conductivity, initial, observed):
    return np.sum((simulate(conductivity, initial) - observed) ** 2)


def timed(function, *args, **kwargs):
    start = time.perf_counter()
    result = function(*args, **kwargs)
    return result, time.perf_counter() - start


def main():
    position = np.linspace(0, 1, CELLS - 1)
    true = 1 + 0.5 * np.sin(2 * np.pi * position) + np.exp(-200 * (position - 0.7) ** 2)
    initial = np.arange(CELLS) // 3 % 2 * 1.0  # Hot and cold bands.
    data = initial, simulate(true, initial)
    guess = np.ones_like(true)
    settings = {"args": data, "method": "L-BFGS-B", "bounds": [(0.1, 10.0)] * len(guess)}

    print(f"Fitting {len(guess)} conductivities through {STEPS} time steps with L-BFGS-B.\n")
    print(f"{'':20}{'misfit':>9}{'worst error':>13}{'simulations':>13}", end="")
    print(f"{'prepare':>10}{'fit':>10}{'total':>10}")

    def report(name, fit, preparing, fitting):
        print(f"{name:20}{fit.fun:9.1e}{np.abs(fit.x - true).max():13.1e}{fit.nfev:13}", end="")
        print(f"{preparing:9.3f}s{fitting:9.3f}s{preparing + fitting:9.3f}s", flush=True)

    gradient, preparing = timed(wg.prepare, wg.value_and_grad(misfit), guess, *data)
    exact, fitting = timed(minimize, gradient, guess, jac=True, **settings)
    report("wengert", exact, preparing, fitting)

    approximate, differencing = timed(minimize, misfit, guess, **settings)
    report("finite differences", approximate, 0.0, differencing)

    print(f"\nSpeed-up: {differencing / (preparing + fitting):.1f}x with tracing and compiling,")
    print(f"and {differencing / fitting:.0f}x for each further fit, which needs neither.\n")
    for name, values in (("true", true), ("recovered", exact.x)):
        print(f"{name:10}", *(f"{value:.4f}" for value in values[::5]), "(every fifth)")


if __name__ == "__main__":
    main()
