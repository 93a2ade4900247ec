"""Sparse operations as functions of dense values, so that `rule_checks` can judge them."""

import numpy as np
from rule_checks import Case, normal
from scipy import sparse

FORMATS = "csr", "csc", "coo", "dia", "bsr", "lil", "dok"
CLASSES = [getattr(sparse, f"{f}_{kind}") for f in FORMATS for kind in ("array", "matrix")]

# Unsorted, with a duplicate, an empty row and an empty column.
ROWS, COLUMNS = np.array([3, 0, 1, 0, 3, 1, 0, 3]), np.array([1, 3, 1, 0, 3, 0, 3, 0])
OTHER_ROWS, OTHER_COLUMNS = np.array([0, 1, 2, 2, 3, 3]), np.array([0, 2, 1, 2, 3, 0])


def by_name(x):
    return (x if isinstance(x, type) else type(x)).__name__


def first(values, cls=sparse.csr_array):
    coo = sparse.coo_matrix if issubclass(cls, sparse.spmatrix) else sparse.coo_array
    return cls(coo((values, (ROWS, COLUMNS)), shape=(4, 4)))


def second(values, cls=sparse.csr_array):
    return cls(sparse.coo_array((values, (OTHER_ROWS, OTHER_COLUMNS)), shape=(4, 4)))


def shown(result):
    """Values, and for a sparse matrix its class and storage too."""
    if isinstance(result, list | tuple):
        return [shown(part) for part in result]
    if not sparse.issparse(result):
        return [np.asarray(result), isinstance(result, np.matrix)]
    storage = [result.data, result.indices] if result.format in ("csr", "csc") else []
    if storage and isinstance(result, sparse.spmatrix):
        # SciPy narrows these by their contents, before it has cut off their uninitialised end.
        storage[1] = storage[1].astype(np.int64)
    kind = [ord(letter) for letter in type(result).__name__[:5]]
    return [result.toarray(), np.array(kind), result.nnz, *storage]


def case(name, function, cls=sparse.csr_array, other=None, dtype=float):
    """`function(A, B, X)`, where `X` is dense."""

    def on_values(a, b, x):
        return shown(function(first(a, cls), second(b, other or cls), x))

    arguments = normal(8, dtype=dtype), normal(6, dtype=dtype), normal(4, 4, dtype=dtype)
    return Case(f"{name}-{cls.__name__}", on_values, *arguments)
