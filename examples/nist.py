"""Fit the 27 nonlinear regressions of NIST's Statistical Reference Datasets (StRD).

    python examples/nist.py FOLDER      # FOLDER holds NIST's .dat files

Each fit starts from NIST's second point, once with a prepared Jacobian and once with forward
differences. The table gives the digits that agree with the certified values, in the worst entry.
"""

import argparse
import re
from decimal import Decimal
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.optimize import least_squares

import wengert as wg

CERTIFIED_DIGITS, REQUIRED_DIGITS = 11, 6


def saturation(b, x):
    return b[0] * (1 - np.exp(-b[1] * x))


def chwirut(b, x):
    return np.exp(-b[0] * x) / (b[1] + b[2] * x)


def three_cycles(b, x):
    y = b[0]
    for period, cosine, sine in ((12, b[1], b[2]), b[3:6], b[6:9]):
        angle = 2 * np.pi * x / period
        y = y + cosine * np.cos(angle) + sine * np.sin(angle)
    return y


def two_peaks(b, x):
    peaks = (height * np.exp(-(((x - at) / width) ** 2)) for height, at, width in (b[2:5], b[5:]))
    return b[0] * np.exp(-b[1] * x) + sum(peaks)


def rational(b, x):
    degree = len(b) // 2
    powers = x[:, None] ** np.arange(degree + 1)
    return powers @ b[: degree + 1] / (1 + powers[:, 1:] @ b[degree + 1 :])


def three_exponentials(b, x):
    return b[0] * np.exp(-b[1] * x) + b[2] * np.exp(-b[3] * x) + b[4] * np.exp(-b[5] * x)


MODELS = {
    "Bennett5": lambda b, x: b[0] * (b[1] + x) ** (-1 / b[2]),
    "BoxBOD": saturation,
    "Chwirut1": chwirut,
    "Chwirut2": chwirut,
    "DanWood": lambda b, x: b[0] * x ** b[1],
    "ENSO": three_cycles,
    "Eckerle4": lambda b, x: b[0] / b[1] * np.exp(-0.5 * ((x - b[2]) / b[1]) ** 2),
    "Gauss1": two_peaks,
    "Gauss2": two_peaks,
    "Gauss3": two_peaks,
    "Hahn1": rational,
    "Kirby2": rational,
    "Lanczos1": three_exponentials,
    "Lanczos2": three_exponentials,
    "Lanczos3": three_exponentials,
    "MGH09": lambda b, x: b[0] * (x**2 + x * b[1]) / (x**2 + x * b[2] + b[3]),
    "MGH10": lambda b, x: b[0] * np.exp(b[1] / (x + b[2])),
    "MGH17": lambda b, x: b[0] + b[1] * np.exp(-x * b[3]) + b[2] * np.exp(-x * b[4]),
    "Misra1a": saturation,
    "Misra1b": lambda b, x: b[0] * (1 - (1 + b[1] * x / 2) ** -2),
    "Misra1c": lambda b, x: b[0] * (1 - (1 + 2 * b[1] * x) ** -0.5),
    "Misra1d": lambda b, x: b[0] * b[1] * x / (1 + b[1] * x),
    "Nelson": lambda b, time, temperature: b[0] - b[1] * time * np.exp(-b[2] * temperature),
    "Rat42": lambda b, x: b[0] / (1 + np.exp(b[1] - b[2] * x)),
    "Rat43": lambda b, x: b[0] / (1 + np.exp(b[1] - b[2] * x)) ** (1 / b[3]),
    "Roszman1": lambda b, x: b[0] - b[1] * x - np.arctan(b[2] / (x - b[3])) / np.pi,
    "Thurber": rational,
}

as_decimals = np.vectorize(Decimal, otypes=[object])


class Problem(NamedTuple):
    name: str
    start: np.ndarray
    parameters: np.ndarray
    deviations: np.ndarray
    columns: np.ndarray  # The response and then the predictors, as decimals with every digit.


class Digits(NamedTuple):
    parameters: float
    deviations: float
    deviations_in_float64: float  # Differs only where the residuals had to be done in decimal.


def read(folder, name):
    text = Path(folder, f"{name}.dat").read_text()
    rows = [row.split() for row in re.findall(r"^\s*b\d+\s*=(.*)$", text, re.MULTILINE)]
    _, start, parameters, deviations = np.array(rows, float).T
    observations = text.rpartition("Data:")[2].strip().splitlines()[1:]
    columns = as_decimals(np.array([line.split() for line in observations], object).T)
    if name == "Nelson":  # Its model is of the response's logarithm.
        columns[0] = [y.ln() for y in columns[0]]
    return Problem(name, start, parameters, deviations, columns)


def standard_deviations(jacobian, residuals):
    """The square roots of the diagonal of s² (JᵀJ)⁻¹, by QR: forming JᵀJ would lose digits."""
    q, r = np.linalg.qr(jacobian)
    # What lies in the range of J is due to rounding the parameters, and is zero at the minimum.
    unexplained = residuals - q @ (q.T @ residuals)
    variance = unexplained @ unexplained / (len(residuals) - len(r))
    return np.sqrt(variance * np.sum(np.linalg.inv(r) ** 2, axis=1))


def agreeing_digits(found, certified):
    return -np.log10(max(np.max(np.abs(found / certified - 1)), 10.0**-CERTIFIED_DIGITS))


def fit(problem, exact_jacobian=True):
    def residuals(b, y, *predictors):
        return MODELS[problem.name](b, *predictors) - y

    data = tuple(problem.columns.astype(float))
    jac = wg.prepare(wg.jacobian(residuals), problem.start, *data) if exact_jacobian else "2-point"
    tolerances = dict.fromkeys(("xtol", "ftol", "gtol"), 1e-15)
    found = least_squares(residuals, problem.start, jac, args=data, max_nfev=10_000, **tolerances)

    deviations = in_float64 = standard_deviations(found.jac, found.fun)
    # Lanczos1's residuals are 1e-13 of its data, so rounding the data to float64 leaves three
    # digits of them, and of s², whatever the Jacobian. They are evaluated again in decimal.
    if np.linalg.norm(found.fun) < 1e-9 * np.linalg.norm(data[0]):
        precise = residuals(as_decimals(found.x), *problem.columns)
        deviations = standard_deviations(found.jac, precise.astype(float))
    return Digits(
        agreeing_digits(found.x, problem.parameters),
        agreeing_digits(deviations, problem.deviations),
        agreeing_digits(in_float64, problem.deviations),
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path, help="the folder of NIST's .dat files")
    folder = parser.parse_args().folder
    if missing := [name for name in MODELS if not (folder / f"{name}.dat").exists()]:
        parser.error(f"{folder} has no {missing[0]}.dat")

    print(f"{'':10}{'wengert':>24}{'forward differences':>24}")
    print(f"{'':10}" + f"{'parameters':>12}{'deviations':>12}" * 2)
    reached = np.zeros(2, int)
    for name in MODELS:
        problem = read(folder, name)
        exact, _ = both = fit(problem), fit(problem, exact_jacobian=False)
        reached += [min(d.parameters, d.deviations) >= REQUIRED_DIGITS for d in both]
        row = f"{name:10}" + "".join(f"{d.parameters:12.1f}{d.deviations:12.1f}" for d in both)
        if exact.deviations != exact.deviations_in_float64:
            row += f"   s² from decimal residuals; {exact.deviations_in_float64:.1f} in float64"
        print(row, flush=True)
    print(f"\nFits with {REQUIRED_DIGITS} digits throughout, of {len(MODELS)}: ", end="")
    print(f"{reached[0]} with wengert, {reached[1]} with forward differences.")


if __name__ == "__main__":
    main()
