"""The exponential of a sparse matrix, and its action, by Taylor's series in short steps.

A series has a length that depends on the norm alone. One that stopped at a negligible term would
have the wrong derivative wherever that term happens to vanish.
"""

import math
from typing import Any

import numpy as np
import scipy.linalg
from scipy import sparse
from scipy.sparse import linalg

from wengert.ir import INT, Atom, Const
from wengert.library.operands import atom
from wengert.library.registry import implements
from wengert.library.sparse.frames import Frame
from wengert.library.sparse.matrices import Matrix
from wengert.library.sparse.objects import dense_operand, is_sparse, new, read
from wengert.library.tracer import Unsupported, tracer, type_of
from wengert.library.values import concrete, new_array, result
from wengert.primitives import elementwise as el
from wengert.primitives.control import loop
from wengert.primitives.sparse_products import RowReduction, SparseProduct
from wengert.primitives.structure import broadcast

_LONGEST_STEP = 5.0  # In norm. Cancellation in its series may cost e to this power.
_DEGREE = 20  # For a norm of 1.


def _constant(x: Any) -> Any:
    return result(el.stop_gradient(atom(x)))


def _advanced(A: Any, X: Any, t: Any, shift: Any, norm: Any) -> Any:
    """`exp(t A) X`, where `norm` is that of `A - shift`."""
    steps = max(1, math.ceil(abs(t) * norm / _LONGEST_STEP))
    degree, h = 14 + math.ceil(5 * abs(t) * norm / steps), t / steps
    for _ in range(steps):
        term = X
        for k in range(1, degree + 1):
            term = ((A @ term - shift * term) * (h / k)).astype(X.dtype)
            X = X + term
        X = (X * np.exp(h * shift)).astype(X.dtype)
    return X


def _sampled(A: Any, X: Any, first: Any, step: Any, count: int, shift: Any, norm: Any) -> Any:
    samples = np.empty((count, *X.shape), X.dtype)
    for k in range(count):
        X = _advanced(A, X, step if k else first, shift, norm)
        samples[k] = X
    return samples


def _growth(A: Any, v: Any) -> Any:
    """The most that `A` stretches a vector in some steps of the power method."""
    most = 0.0
    for _ in range(20):
        size = float(np.linalg.norm(v))
        v = (A @ (v / (size if size > 0 else 1))).astype(v.dtype)
        most = max(most, float(np.linalg.norm(v)))
    return most


def _spread(A: Any, n: int, dtype: np.dtype[Any]) -> tuple[Any, Any]:
    """The middle of the spectrum, and about how far it reaches. Neither affects the result."""
    if is_sparse(A):
        matrix, each = read(A).summed().astype(dtype), np.arange(n)
        diagonal: Any = new_array(matrix.at(each, each))
        sums: Any = new_array(RowReduction(matrix.pattern, "add")(el.absolute(matrix.values)))
    elif issubclass(type_of(A), np.ndarray):
        diagonal, sums = np.diagonal(A), np.sum(np.abs(A), axis=1)
    else:
        probe = new_array(Const(np.random.default_rng(0).standard_normal(n), dtype))
        return 0.0, _constant(2 * tracer().call(_growth, [A, probe]))
    shift = np.mean(diagonal)
    return _constant(shift), _constant(np.max(sums - np.abs(diagonal) + np.abs(diagonal - shift)))


@implements(linalg.expm_multiply)
def expm_multiply(
    A: Any,
    B: Any,
    start: Any = None,
    stop: Any = None,
    num: Any = None,
    endpoint: Any = None,
    traceA: Any = None,
) -> Any:
    if is_sparse(B) or np.matrix in (type_of(A), type_of(B)):
        raise Unsupported("its result is sparse, or is an np.matrix")
    X, shape = dense_operand(B), concrete(tracer().field(A, "shape"))
    if X.ndim not in (1, 2) or shape != X.shape[:1] * 2 or not X.size:
        raise ValueError("the dimensions do not match")
    dtype = np.result_type(tracer().field(A, "dtype"), X.dtype, 1.0)
    if all(x is None for x in (start, stop, num, endpoint)):
        return tracer().call(_advanced, [A, X.astype(dtype), 1.0, *_spread(A, shape[0], dtype)])
    count, dtype = 50 if num is None else concrete(num), np.result_type(dtype, float)
    if count < 2:
        raise ValueError("it needs two times at least")
    step = (stop - start) / (count - (endpoint is None or bool(endpoint)))
    operands = [X.astype(dtype), start * 1.0, step, count, *_spread(A, shape[0], dtype)]
    return tracer().call(_sampled, [A, *operands])


@implements(linalg.expm)
def expm(A: Any) -> Any:
    if not is_sparse(A):
        if type_of(A) is np.matrix or dense_operand(A).ndim != 2:
            raise Unsupported("it is not a plain matrix")
        return tracer().call(scipy.linalg.expm, [A])
    matrix = read(A).summed()
    shape, format = matrix.frame.shape, matrix.frame.format
    if len(shape) != 2 or shape[0] != shape[1] or not shape[0] or format not in ("csr", "csc"):
        raise Unsupported("it is not a square matrix in a compressed format")
    # The result has an entry wherever the graph has a path.
    reach = matrix.frame.cls(matrix.frame.ones(bool) + sparse.eye_array(shape[0], dtype=bool))
    with_diagonal = Frame.of(reach)[0]
    while (further := reach @ reach).nnz > reach.nnz:
        reach = further
    frame, dtype = Frame.of(reach.sorted_indices())[0], np.result_type(matrix.dtype, 1.0)
    own, whole, values = matrix.pattern, frame.pattern, matrix.astype(dtype).values
    norm = np.max(new_array(RowReduction(own, "add")(el.absolute(el.stop_gradient(values)))))
    halvings = np.ceil(np.log2(np.where(np.isfinite(norm), np.maximum(norm, 1), 1)))
    scaled, eye = atom(new_array(values) * 0.5**halvings), Const(whole.rows == whole.columns, dtype)
    # With an explicit 0 on the diagonal of `A`, its products have all of the pattern.
    stretched = Matrix.of(matrix.frame, scaled).framed(with_diagonal)
    times = SparseProduct(stretched.pattern, whole, whole)

    def horner(k: Atom, X: Atom) -> list[Atom]:
        divisor = broadcast(el.convert(_DEGREE - k, dtype), X.shape)
        return [eye + times(stretched.values, X) / divisor]

    series = loop(_DEGREE, [eye], horner)
    square = SparseProduct(whole, whole, whole)
    (found,) = loop(atom(halvings, INT), series, lambda _, X: [square(X, X)])
    return new(Matrix.pruned(frame, found))
