"""Factorisations that raise `LinAlgError` where they fail."""

from numpy.linalg import LinAlgError

from wengert.ir import Atom
from wengert.library.linalg.checks import require, require_square
from wengert.primitives import elementwise as el
from wengert.primitives.factorisations import Cholesky
from wengert.primitives.linear_maps import matrix_transpose
from wengert.primitives.reductions import Extremum
from wengert.primitives.solves import Factors, factor


def regular_factors(a: Atom, message: str = "Singular matrix") -> Factors:
    require_square(a)
    factors = factor(a)
    require(~factors.is_singular, "a matrix is not singular", LinAlgError, message)
    return factors


def cholesky(a: Atom, lower: bool, message: str = "Matrix is not positive definite") -> Atom:
    """The factor in the triangle that is read. The message may give the minor that fails."""
    require_square(a)
    found, failed = Cholesky().results(a if lower else matrix_transpose(a))
    if failed.type.size:
        minor = Extremum(tuple(range(failed.ndim)), largest=True)(failed)
        require(el.equal(minor, 0), "a matrix is positive definite", LinAlgError, message, minor)
    return found if lower else matrix_transpose(found)
