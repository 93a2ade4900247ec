"""NumPy, SciPy, `math` and Python's numbers, as compositions of primitives.

Importing a module here registers its rules.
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
    indexing,
    joining,
    nan_reductions,
    norms,
    picking,
    pointwise,
    products,
    python_math,
    quantiles,
    rearranging,
    reductions,
    samples,
    shapes,
    sorting,
    special,
    statistics,
    ufunc_methods,
    ufuncs,
)
