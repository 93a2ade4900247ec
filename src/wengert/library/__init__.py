"""NumPy, SciPy, `math` and Python's numbers, as compositions of primitives.

Importing a module here registers its rules.
"""

from wengert.library import (  # noqa: F401
    arithmetic,
    attributes,
    creation,
    indexing,
    products,
    reductions,
    shapes,
    ufuncs,
)
