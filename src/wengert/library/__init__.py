"""NumPy, SciPy, `math` and Python's numbers, as compositions of primitives.

Importing a module here registers its rules. SciPy is slow to import, so the rules for each part of
it wait until the user has imported that part.
"""

from wengert.library import (  # noqa: F401
    arithmetic,
    attributes,
    convolution,
    creation,
    diagonals,
    einsum,
    fourier,
    grids,
    histograms,
    indexing,
    joining,
    linalg,
    nan_reductions,
    norms,
    numpy_matrix,
    picking,
    pointwise,
    polynomials,
    products,
    python_math,
    quantiles,
    rearranging,
    reductions,
    samples,
    shapes,
    sorting,
    spectral,
    statistics,
    strides,
    ufunc_methods,
    ufuncs,
)
from wengert.library.registry import after_import

# Each comes before those that import it, so that their failure to load does not undo its rules.
for _part in "special sparse spatial stats signal ndimage interpolate integrate".split():
    after_import(f"scipy.{_part}", f"{__name__}.{_part}")
after_import("numpy.polynomial", f"{__name__}.polynomial_series")
after_import("scipy.linalg", f"{__name__}.matrices")
after_import("scipy.fft", f"{__name__}.scipy_fft")
after_import("scipy.fftpack", f"{__name__}.scipy_fftpack")
after_import("scipy.optimize", f"{__name__}.active_sets")
after_import("scipy.sparse.csgraph", f"{__name__}.graphs")
