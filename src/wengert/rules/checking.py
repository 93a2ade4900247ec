"""`check_grads`: both modes against finite differences."""

from __future__ import annotations

import numbers
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wengert.capture import kinds
from wengert.capture.builtins import handles
from wengert.capture.evaluator import Evaluator
from wengert.operators import trees
from wengert.operators.at_a_point import jvp, vjp
from wengert.operators.signatures import parts_of, with_parts

Function = Callable[[list[Any]], Any]

_MOST_DIRECTIONS = 64  # With more entries than this, random directions stand for the basis.
_RANDOM_DIRECTIONS = 8
_STEPS = (1, 2**-4, 2**-8)  # A kink or a pole may be near, so an entry passes if any step agrees.


def check_grads(
    f: Callable[..., Any],
    *args: Any,
    order: int = 1,
    modes: Sequence[str] = ("forward", "reverse"),
    rtol: float | None = None,
    atol: float = 0.0,
) -> None:
    """Raise AssertionError, with the worst entry, unless the derivatives match finite differences.

    All real and complex arguments are varied; integers only if there are no others. `rtol` is 1e-6
    in double precision and 1e-2 in single, and the rounding of the differences is allowed for.
    """
    if not isinstance(order, numbers.Integral) or order < 1:
        raise ValueError(f"order must be a positive integer, not {order!r}")
    if isinstance(modes, str) or not modes or set(modes) - {"forward", "reverse"}:
        raise ValueError(f"modes must be a tuple of 'forward' and 'reverse', not {modes!r}")
    if not dict(_named_leaves(args, "")):
        args = _mapped(args, lambda x: x * 1.0 if _is_of_kind(x, "iu") else x)
    if not (named := dict(_named_leaves(args, "args"))):
        raise TypeError("check_grads needs an argument that holds a real or complex number")

    def on_leaves(leaves: list[Any]) -> list[Any]:
        return _leaves_of(f(*_with_leaves(args, leaves)))

    x = _Space(named)
    y = _Space(dict(_named_leaves(f(*_with_leaves(args, x.split(x.point))), "y")))
    if not y.leaves:
        raise TypeError("check_grads needs a function that returns a real or complex number")
    _Check(x, modes, rtol, atol).run(on_leaves, y, int(order), ())


def _is_of_kind(x: Any, dtypes: str) -> bool:
    is_numeric = kinds.is_number(x) or kinds.is_numeric_array(x)
    return is_numeric and np.asarray(x).dtype.kind in dtypes


def _mapped(tree: Any, change: Callable[[Any], Any]) -> Any:
    parts = parts_of(tree)
    if parts is None:
        return change(tree)
    return with_parts(tree, {key: _mapped(part, change) for key, part in parts.items()})


def _named_leaves(tree: Any, path: str) -> Iterator[tuple[str, Any]]:
    if (parts := parts_of(tree)) is not None:
        for key, part in parts.items():
            yield from _named_leaves(part, trees.path_to(path, tree, key))
    elif _is_of_kind(tree, "fc"):
        yield path, tree


def _leaves_of(tree: Any) -> list[Any]:
    return [leaf for _, leaf in _named_leaves(tree, "")]


def _with_leaves(tree: Any, leaves: list[Any]) -> Any:
    rest = iter(leaves)
    return _mapped(tree, lambda x: next(rest) if _is_of_kind(x, "fc") else x)


@handles(_leaves_of)
def _traced_leaves_of(ev: Evaluator, tree: Any) -> Any:
    return ev.heap.born(trees.flatten(ev, tree, "y", is_result=True, in_record=True)[1])


@handles(_with_leaves)
def _traced_with_leaves(ev: Evaluator, tree: Any, leaves: list[Any]) -> Any:
    return trees.with_leaves(ev, tree, iter(ev.heap.contents(leaves)), in_record=True)


class _Space:
    """Named real and complex values, as one real vector."""

    def __init__(self, leaves: dict[str, Any]) -> None:
        self.leaves = leaves
        self.arrays = list(map(np.asarray, leaves.values()))
        self.point = self.joined(self.arrays)
        self.eps = max((float(np.finfo(x.dtype).eps) for x in self.arrays), default=0.0)

    def joined(self, leaves: Sequence[Any]) -> NDArray[Any]:
        wide = (np.result_type(like, np.float64) for like in self.arrays)
        return np.concatenate(
            [[], *(np.array(x, t).ravel().view(float) for x, t in zip(leaves, wide))]
        )

    def split(self, vector: NDArray[Any]) -> list[Any]:
        found = []
        for leaf, like in zip(self.leaves.values(), self.arrays):
            count = like.size * (2 if like.dtype.kind == "c" else 1)
            flat, vector = vector[:count].copy(), vector[count:]
            array = flat.view(np.result_type(like, np.float64)).astype(like.dtype)
            found.append(array.reshape(like.shape) if like is leaf else type(leaf)(array[0]))
        return found

    def directions(self, rng: np.random.Generator) -> tuple[NDArray[Any], list[str]]:
        """Rows, and what each is called."""
        n = len(self.point)
        if n <= _MOST_DIRECTIONS:
            return np.eye(n), list(map(self.describe, range(n)))
        rows = rng.choice([-1.0, -0.5, 0.5, 1.0], (_RANDOM_DIRECTIONS, n))
        return rows, [f"a random combination of {', '.join(self.leaves)}"] * len(rows)

    def describe(self, k: int) -> str:
        for path, like in zip(self.leaves, self.arrays):
            width = 2 if like.dtype.kind == "c" else 1
            if k < like.size * width:
                index = ", ".join(map(str, np.unravel_index(k // width, like.shape)))
                part = (".real", ".imag")[k % 2] if width == 2 else ""
                return f"{path}[{index}]{part}" if index else path + part
            k -= like.size * width
        raise IndexError(k)


class _Check:
    def __init__(self, x: _Space, modes: Sequence[str], rtol: float | None, atol: float) -> None:
        self.x, self.modes, self.rtol, self.atol = x, modes, rtol, atol
        self.rng = np.random.default_rng(0)

    def run(self, f: Function, y: _Space, order: int, inner: tuple[str, ...]) -> None:
        """Check `f`, itself a derivative in the `inner` modes, and then its derivatives."""
        x = self.x
        vs, by = x.directions(self.rng)
        slopes, noise = np.stack([self._differences(f, y, v) for v in vs], -1)
        for mode in self.modes:
            label = " over ".join([mode, *inner])
            if mode == "forward":
                pushed = [y.joined(jvp(f, [x.split(x.point)], [x.split(v)])[1]) for v in vs]
                self._compare(np.transpose(pushed), slopes, noise, y, label, y.describe, by)
            else:
                ws, of = y.directions(self.rng)
                pull = vjp(f, x.split(x.point))[1]
                rows = np.reshape([x.joined(pull(y.split(w))[0]) for w in ws], (len(ws), -1))
                self._compare(
                    rows @ vs.T, ws @ slopes, abs(ws) @ noise, y, label, of.__getitem__, by
                )
        for mode in self.modes if order > 1 else ():
            source, target = (x, y) if mode == "forward" else (y, x)
            direction = source.split(self.rng.normal(size=len(source.point)))
            derivative = _along(f, direction, mode)
            names = (f"the {mode} derivative at {path}" for path in target.leaves)
            space = _Space(dict(zip(names, derivative(x.split(x.point)))))
            self.run(derivative, space, order - 1, (mode, *inner))

    def _differences(self, f: Function, y: _Space, v: NDArray[Any]) -> NDArray[Any]:
        """Central differences of fourth order, and a bound on their rounding, for each step."""
        x, eps = self.x, max(self.x.eps, y.eps)
        size = float(np.median(abs(x.point[v != 0]))) or 1.0
        found = []
        for scale in (*(size * step for step in _STEPS), 1.0):
            h = 2.0 ** round(np.log2(eps**0.2 * scale))
            try:
                with np.errstate(all="ignore"):
                    a, b, c, d = (y.joined(f(x.split(x.point + k * h * v))) for k in (-2, -1, 1, 2))
            except (ArithmeticError, ValueError):  # The step has left the function's domain.
                a = b = c = d = np.full_like(y.point, np.nan)
            found.append(
                [(8 * (c - b) - (d - a)) / (12 * h), 4 * eps * np.fmax(abs(a), abs(d)) / h]
            )
        return np.swapaxes(found, 0, 1)

    def _compare(
        self,
        found: NDArray[Any],
        slopes: NDArray[Any],
        noise: NDArray[Any],
        y: _Space,
        label: str,
        of: Callable[[int], str],
        by: Sequence[str],
    ) -> None:
        eps = max(self.x.eps, y.eps)
        rtol = self.rtol if self.rtol is not None else 1e-6 if eps < 1e-10 else 1e-2
        largest = np.max(abs(found), initial=0, where=np.isfinite(found))
        allowed = self.atol + rtol * (abs(slopes) + 1e-4 * largest) + np.fmin.reduce(noise)
        with np.errstate(all="ignore"):
            excess = np.where(found == slopes, 0, abs(found - slopes) / allowed)
        excess = np.where(np.isnan(excess), np.inf, excess)
        least = excess.min(0)
        if least.size and least.max() > 1:
            i, j = map(int, np.unravel_index(least.argmax(), least.shape))
            raise AssertionError(
                f"{label} mode disagrees with finite differences in {np.sum(least > 1)} of "
                f"{least.size} entries. The worst is the derivative of {of(i)} by {by[j]}: "
                f"it is {found[i, j]:.10g}, and differences give "
                f"{slopes[excess[:, i, j].argmin(), i, j]:.10g}"
            )


def _along(f: Function, direction: list[Any], mode: str) -> Function:
    if mode == "forward":
        return lambda leaves: jvp(f, [leaves], [direction])[1]
    return lambda leaves: vjp(f, leaves)[1](direction)[0]
