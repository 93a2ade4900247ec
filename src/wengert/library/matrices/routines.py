"""How SciPy's wrappers of BLAS and LAPACK take their arguments and leave their results.

Each rule takes first the dtype that the routine's prefix stands for. Offsets and strides are left
to the real routine. Code at this level relies on writes in place, so those are made.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy.linalg import blas, lapack

from wengert.ir import Atom
from wengert.library.creation import laid_out
from wengert.library.operands import as_array, atom
from wengert.library.registry import RULES, Rule
from wengert.library.tracer import Unsupported
from wengert.library.values import concrete, new_array
from wengert.primitives import elementwise as el
from wengert.primitives import solves
from wengert.primitives.stacked import PREFIXES
from wengert.primitives.structure import reshape

Dtype = np.dtype[Any]


def routine(*names: str, **options: Any) -> Callable[[Rule], Rule]:
    """Register a rule in every precision for which SciPy has one of these names."""

    def register(rule: Rule) -> Rule:
        for char, prefix in PREFIXES.items():
            for name in names:
                if found := getattr(blas, prefix + name, getattr(lapack, prefix + name, None)):
                    RULES[found] = partial(rule, np.dtype(char), **options)
        return rule

    return register


def operand(x: Any, dtype: Dtype, *ranks: int) -> Any:
    a = as_array(x, dtype)
    if a.ndim not in ranks or not a.size:
        raise Unsupported("an operand is empty, or has other axes than the routine names")
    return a


def as_matrix(x: Any, dtype: Dtype) -> Any:
    a = operand(x, dtype, 1, 2)
    return a if a.ndim == 2 else a[:, None]


def as_square(x: Any, dtype: Dtype) -> Atom:
    a = atom(operand(x, dtype, 2))
    if a.shape[0] != a.shape[1]:
        raise ValueError("the matrix is not square")
    return a


def left_in(target: Any, overwrite: Any, value: Any) -> Any:
    """The wrappers work in the caller's array if they may, and if it is as Fortran needs it."""
    x = value if isinstance(value, Atom) else atom(value)
    if overwrite and target is not None and (array := as_array(target)) is target:
        if array.dtype == x.dtype and array.flags.f_contiguous:
            array[...] = new_array(reshape(x, array.shape))
            return array
    return laid_out(x, "F")


def on_sides(b: Any, a: Atom, solve: Callable[[Atom], Atom]) -> Atom:
    """`solve(b)`, with the shape of `b`, which may be a vector."""
    x = atom(as_matrix(b, a.dtype))
    if x.shape[0] != a.shape[0]:
        raise ValueError("the shapes are incompatible")
    return reshape(solve(x), as_array(b).shape)


def substituted(a: Atom, b: Any, lower: Any, trans: Any, unit: Any) -> Atom:
    a = {0: a, 1: a, 2: el.conjugate(a)}[concrete(trans)]
    flags = bool(lower), bool(unit), bool(trans)
    return on_sides(b, a, lambda x: solves.solve_triangular(a, x, *flags))
