"""Special matrices, made from the entries of vectors or of other matrices."""

from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.linalg

from wengert.ir import Const
from wengert.library.operands import as_array, atom
from wengert.library.registry import implements
from wengert.library.tracer import Unsupported, tracer
from wengert.library.values import Array, concrete, new_array
from wengert.primitives.buffers import Concatenate, Gather, static
from wengert.primitives.structure import full, reshape


def _arranged(constructor: Callable[..., Any], *arrays: Any, **options: Any) -> Array:
    """The result of a constructor that only copies entries, and leaves zeros between them.

    SciPy itself says where each entry goes, when it is given their numbers in place of them. That
    covers stacks of vectors too, which some of its versions flatten.
    """
    dtype = np.result_type(*(as_array(x).dtype for x in arrays))
    entries, numbers, count = [full((1,), 0, dtype)], [], 1
    for x in (atom(x, dtype) for x in arrays):
        size = x.type.estimated_size()
        entries.append(reshape(x, (size,)))
        numbers.append(np.arange(count, count + size).reshape(tuple(map(static, x.shape))))
        count += size
    places = constructor(*numbers, **{name: concrete(x) for name, x in options.items()})
    return new_array(Gather(0)(Concatenate(0)(*entries), Const(places, np.int64)))


@implements(scipy.linalg.toeplitz)
def toeplitz(c: Any, r: Any = None) -> Array:
    return _arranged(scipy.linalg.toeplitz, c, as_array(c).conj() if r is None else r)


@implements(scipy.linalg.hankel)
def _hankel(c: Any, r: Any = None) -> Array:
    return _arranged(scipy.linalg.hankel, *([c] if r is None else [c, r]))


@implements(scipy.linalg.circulant)
def _circulant(c: Any) -> Array:
    return _arranged(scipy.linalg.circulant, c)


@implements(scipy.linalg.convolution_matrix)
def _convolution_matrix(a: Any, n: Any, mode: str = "full") -> Array:
    return _arranged(scipy.linalg.convolution_matrix, a, n=n, mode=mode)


@implements(scipy.linalg.leslie)
def _leslie(f: Any, s: Any) -> Array:
    return _arranged(scipy.linalg.leslie, f, s)


@implements(scipy.linalg.diagsvd)
def _diagsvd(s: Any, M: Any, N: Any) -> Array:
    return _arranged(scipy.linalg.diagsvd, s, M=M, N=N)


@implements(scipy.linalg.block_diag)
def _block_diag(*arrs: Any) -> Array:
    blocks = [as_array(np.atleast_2d(as_array(x))) for x in arrs]
    stack = np.broadcast_shapes(*(x.shape[:-2] for x in blocks))
    rows, columns = (np.cumsum([0, *(x.shape[k] for x in blocks)]).tolist() for k in (-2, -1))
    dtype = np.result_type(*(x.dtype for x in blocks))
    matrix = new_array(full((*stack, rows[-1], columns[-1]), 0, dtype))
    for k, block in enumerate(blocks):
        matrix[..., rows[k] : rows[k + 1], columns[k] : columns[k + 1]] = block
    return matrix


@implements(scipy.linalg.khatri_rao)
def _khatri_rao(a: Any, b: Any) -> Any:
    a, b = as_array(a), as_array(b)
    if a.ndim < 2 or b.ndim < 2 or a.shape[-1] != b.shape[-1]:
        raise ValueError("the matrices must have the same number of columns")
    products = a[..., :, None, :] * b[..., None, :, :]
    return products.reshape(*products.shape[:-3], a.shape[-2] * b.shape[-2], a.shape[-1])


@implements(scipy.linalg.fiedler)
def _fiedler(a: Any) -> Any:
    a = as_array(a)
    if a.size < 2:
        return as_array(scipy.linalg.fiedler(np.zeros(a.shape)))
    return abs(a[..., :, None] - a[..., None, :])


def _monic(a: Any, least_length: int) -> Any:
    """The coefficients of a polynomial, divided by the first."""
    a = as_array(a)
    if not a.ndim or a.shape[-1] < least_length:
        raise Unsupported("the polynomial has too few coefficients")
    if not tracer().holds(atom(np.all(a[..., 0] != 0)), "a leading coefficient is not 0"):
        raise ValueError("the leading coefficient is 0")
    return a / a[..., :1]


@implements(scipy.linalg.companion)
def _companion(a: Any) -> Any:
    a = _monic(a, 2)
    n = a.shape[-1] - 1
    below = np.broadcast_to(np.eye(n - 1, n, dtype=a.dtype), (*a.shape[:-1], n - 1, n))
    return np.concatenate([-a[..., None, 1:], below], axis=-2)


@implements(scipy.linalg.fiedler_companion)
def _fiedler_companion(a: Any) -> Any:
    a = _monic(a, 2)
    # With coefficients 1, -2, -3 and so on, each entry is 0, 1, or the number of a coefficient.
    numbers = np.r_[1.0, -np.arange(2, a.shape[-1] + 1)]
    places = scipy.linalg.fiedler_companion(numbers).astype(int)
    zero = np.zeros((*a.shape[:-1], 1), a.dtype)
    return np.concatenate([zero, zero + 1, -a[..., 1:]], axis=-1)[..., places]
