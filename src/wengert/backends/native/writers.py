"""The operations that have code of their own. Importing a module here registers its writers."""

from wengert.backends.native import (  # noqa: F401
    banded,
    cholesky_tangent,
    factorisations,
    schur,
    sparse,
    sparse_substitution,
    spectral,
    takahashi,
)
from wengert.backends.native.lapack import has_writer, write

__all__ = ["has_writer", "write"]
