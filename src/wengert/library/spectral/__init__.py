"""`numpy.linalg` and `scipy.linalg`: QR, eigenvalues, singular values and least squares."""

from wengert.library.registry import after_import
from wengert.library.spectral import in_numpy  # noqa: F401

after_import("scipy.linalg", f"{__name__}.in_scipy")
after_import("scipy.linalg", f"{__name__}.eigen_in_scipy")
