"""The linear solves of derivatives. A solver's own report is not trusted: the residual decides."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy.linalg import norm
from scipy.sparse import linalg

Times = Callable[[Any], Any]
Round = Callable[..., tuple[Any, int]]

_MOST_ROUNDS = 40
_PROGRESS = 0.9  # Of the residual. A round that leaves more has stalled.
_BASIS_ENTRIES = 1 << 25


@dataclass(frozen=True)
class Method:
    """What to try first: "cg", "minres", "bicgstab", or "gcrotmk" with this many inner steps."""

    name: str
    inner: int = 20

    def rounds(self, n: int) -> Iterator[Round]:
        """Ever more robust ways to reduce a residual. The last has a basis of the whole space."""
        if self.name != "gcrotmk":
            first = _minres if self.name == "minres" else getattr(linalg, self.name)
            yield partial(first, maxiter=10 * n + 20)
        inner = self.inner
        while True:
            yield partial(_gcrotmk, m=min(inner, n), k=min(20, n), maxiter=20)
            if inner >= min(n, 300, _BASIS_ENTRIES // n):
                return
            inner *= 4


def _gcrotmk(A: Any, b: Any, **options: Any) -> tuple[Any, int]:
    """Left to itself, it would go on trying for a residual that rounding does not allow."""

    def stop_at_rounding(x: Any) -> None:
        if _length(b - A @ x) <= _rounding(x):
            raise StopIteration(x)

    try:
        return linalg.gcrotmk(A, b, callback=stop_at_rounding, **options)
    except StopIteration as stop:
        return stop.value, 0


def _rounding(x: Any) -> float:
    """The least residual that can be expected of a matrix whose size is 1."""
    return 4 * float(np.finfo(x.dtype).eps) * _length(x)


def _minres(A: Any, b: Any, rtol: float, M: Any, maxiter: int) -> tuple[Any, int]:
    """A Hermitian system is a symmetric one in its real and imaginary parts."""
    parts = b.view(b.real.dtype)

    def on_parts(operator: Any) -> Any:
        return operator and _operator(lambda v: (operator @ v.view(b.dtype)).view(v.dtype), parts)

    # Its tolerance is relative to |A| |x|, which may be far more than |b|.
    rtol = max(rtol * 1e-4, float(np.finfo(b.dtype).eps))
    x, info = linalg.minres(on_parts(A), parts, rtol=rtol, M=on_parts(M), maxiter=maxiter)
    return x.astype(parts.dtype).view(b.dtype), info


def _operator(times: Times, like: Any) -> Any:
    def matvec(v: Any) -> Any:
        return times(np.ascontiguousarray(v, like.dtype))

    return linalg.LinearOperator((len(like),) * 2, matvec, dtype=like.dtype)


def _length(v: Any) -> float:
    return float(norm(v, check_finite=False))


def magnitude(times: Times, like: Any) -> float:
    """How much an operator typically stretches a vector."""
    probe = np.random.default_rng(0).standard_normal(len(like)).astype(like.dtype)
    return _length(times(probe)) / _length(probe)


def solve(times: Times, b: Any, precondition: Times | None, method: Method, rtol: float) -> Any:
    """The solution, to `rtol` at least whatever the scale of `b`; or NaN if it cannot be had."""
    size, eps = _length(b), float(np.finfo(b.dtype).eps)
    if not size or not np.isfinite(size):
        return np.full_like(b, size and np.nan)
    scale = magnitude(times, b)
    if not 0 < scale < np.inf:
        return np.full_like(b, np.nan)
    # SciPy's tests for a breakdown are absolute, so everything is brought to a size of 1.
    A, M, b = _operator(lambda v: times(v) / scale, b), None, b / size
    if precondition and 0 < (gain := magnitude(precondition, b)) < np.inf:
        M = _operator(lambda v: precondition(v) / gain, b)
    target = max(min(rtol, eps**0.75), 8 * eps)
    x, residual, error = np.zeros_like(b), b, 1.0
    for reduce in method.rounds(len(b)):
        for _ in range(_MOST_ROUNDS):
            try:
                better = x + error * reduce(A, residual / error, rtol=target / error / 2, M=M)[0]
            except (ValueError, np.linalg.LinAlgError):  # An indefinite preconditioner, or NaN.
                break
            left = b - A @ better
            if not _length(left) < _PROGRESS * error:
                break
            x, residual, error = better, left, _length(left)
            if error <= max(target, min(_rounding(x), eps**0.25)):
                return x * (size / scale)
        if error <= max(min(rtol, eps**0.25), eps**0.5):
            return x * (size / scale)
    return np.full_like(b, np.nan)


def least_squares(A: Any, b: Any) -> Any:
    """`A⁺ b`, whatever the scale of `b`; or NaN if it cannot be had."""
    size, n, tolerance = _length(b), A.shape[1], float(np.finfo(b.dtype).eps) ** 0.8
    if not size or not np.isfinite(size):
        return np.full(n, size and np.nan, b.dtype)
    scale = magnitude(A.matvec, np.empty(n, b.dtype)) or 1.0
    most = 50 * min(A.shape) + 100
    x, stop, *_ = linalg.lsmr(A / scale, b / size, 0, tolerance, tolerance, 0, most)
    return (x * (size / scale if stop < 6 else np.nan)).astype(b.dtype)
