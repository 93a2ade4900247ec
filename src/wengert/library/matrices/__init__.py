"""`scipy.linalg`: banded systems, matrix equations, matrix functions and special matrices."""

from wengert.library.matrices import (  # noqa: F401
    constructors,
    equations,
    forms,
    functions,
    in_blas,
    in_lapack,
    reductions,
    systems,
)
