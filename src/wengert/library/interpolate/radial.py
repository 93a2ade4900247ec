"""`RBFInterpolator`: radial basis functions, and a polynomial, fitted by one linear system."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.interpolate import RBFInterpolator

from wengert.library.interpolate.objects import doubles, field, like, option, reals
from wengert.library.operands import as_array
from wengert.library.registry import implements
from wengert.library.tracer import Unsupported, tracer


def _zero_at_centre(kernel: Callable[[Any], Any]) -> Callable[[Any], Any]:
    return lambda s: np.where(s == 0, 0, kernel(np.where(s == 0, 1, s)))


# Of the squared distance, which is smooth where two points meet.
_KERNELS: dict[str, Callable[[Any], Any]] = {
    "linear": _zero_at_centre(lambda s: -np.sqrt(s)),
    "thin_plate_spline": _zero_at_centre(lambda s: s * np.log(s) / 2),
    "cubic": _zero_at_centre(lambda s: s * np.sqrt(s)),
    "quintic": _zero_at_centre(lambda s: -s * s * np.sqrt(s)),
    "multiquadric": lambda s: -np.sqrt(1 + s),
    "inverse_multiquadric": lambda s: 1 / np.sqrt(1 + s),
    "inverse_quadratic": lambda s: 1 / (1 + s),
    "gaussian": lambda s: np.exp(-s),
}


def _bumps(x: Any, centres: Any, kernel: str, epsilon: Any) -> Any:
    steps = (x[:, None] - centres) * epsilon
    return _KERNELS[kernel](np.sum(steps * steps, axis=-1))


def _monomials(x: Any, powers: Any) -> Any:
    columns = [as_array(np.zeros((len(x), 0)))]
    for row in powers:
        factors = [k for k, power in enumerate(row) for _ in range(power)]
        columns.append(np.prod(x[:, np.array(factors, int)], axis=1, keepdims=True))
    return np.concatenate(columns, axis=1)


@implements(RBFInterpolator)
def _construct(
    y: Any,
    d: Any,
    neighbors: Any = None,
    smoothing: Any = 0.0,
    kernel: Any = "thin_plate_spline",
    epsilon: Any = None,
    degree: Any = None,
) -> Any:
    if neighbors is not None:
        raise Unsupported("it fits each point's neighbours by themselves")
    y, d = reals(y), doubles(d)
    model: Any = RBFInterpolator(
        np.random.default_rng(0).uniform(size=y.shape),
        np.zeros(d.shape, d.dtype),
        smoothing=np.ones(as_array(smoothing).shape)[()],
        kernel=kernel,
        epsilon=None if epsilon is None else 1.0,
        degree=degree,
    )
    d = (np.stack([d.real, d.imag], axis=-1) if d.dtype.kind == "c" else d).reshape(len(y), -1)
    epsilon = 1.0 if epsilon is None else reals(epsilon).reshape(())[()]
    smoothing = np.broadcast_to(reals(smoothing), len(y))
    low, high = np.min(y, axis=0), np.max(y, axis=0)
    shift, scale = (low + high) / 2, np.where(high > low, (high - low) / 2, 1.0)
    bumps = _bumps(y, y, model.kernel, epsilon) + np.diag(smoothing)
    trend, extra = _monomials((y - shift) / scale, model.powers), len(model.powers)
    system = np.block([[bumps, trend], [trend.T, np.zeros((extra, extra))]])
    coeffs = np.linalg.solve(system, np.pad(d, [(0, extra), (0, 0)]))
    fit = {"shift": shift, "scale": scale, "coeffs": coeffs}
    return like(model, y=y, d=d, smoothing=smoothing, epsilon=epsilon, **fit)


@implements(RBFInterpolator.__call__)
def _evaluate(self: Any, x: Any) -> Any:
    if option(self, "neighbors") is not None:
        raise Unsupported("it fits each point's neighbours by themselves")
    x, y = reals(x), field(self, "y")
    if x.ndim != 2 or x.shape[1] != y.shape[1]:
        raise ValueError("the points have the wrong number of coordinates")
    powers = tracer().constant(as_array(field(self, "powers")).atom)
    trend = _monomials((x - field(self, "_shift")) / field(self, "_scale"), powers)
    bumps = _bumps(x, y, field(self, "kernel"), field(self, "epsilon"))
    found = np.concatenate([bumps, trend], axis=1) @ field(self, "_coeffs")
    if np.dtype(field(self, "d_dtype")).kind == "c":
        found = found[:, ::2] + 1j * found[:, 1::2]
    return found.reshape(len(x), *option(self, "d_shape"))
