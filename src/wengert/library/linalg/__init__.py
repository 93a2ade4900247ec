"""`numpy.linalg` and `scipy.linalg`: solves, determinants and triangular factors."""

from wengert.library.linalg import in_numpy  # noqa: F401
from wengert.library.registry import after_import

after_import("scipy.linalg", f"{__name__}.in_scipy")
