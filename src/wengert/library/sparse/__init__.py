"""`scipy.sparse`. A matrix is a traced vector of values, in a frame that is known when tracing.

SciPy itself works out each new frame, once, from matrices of ones or of serial numbers. So classes,
formats, orders of storage and errors are SciPy's, and the program is left with gathers and sums.
"""

from wengert.library.registry import after_import
from wengert.library.sparse import (  # noqa: F401
    arithmetic,
    assignment,
    building,
    family,
    indexing,
    joining,
    pointwise,
    products,
    reductions,
)

after_import("scipy.sparse.linalg", f"{__name__}.solves")
after_import("scipy.sparse.linalg", f"{__name__}.triangular")
after_import("scipy.sparse.linalg", f"{__name__}.exponentials")
