"""SciPy's root finders and integrators, differentiated by their mathematics.

A callback is traced into a closed program (`callbacks`, `paths`, `places`, `programs`), on which
SciPy computes the value (`calls`, `results`). A root's derivative then comes from its equation
(`implicit`). That of an integral or a trajectory comes from a further problem of the same kind
(`solutions`, `problems`, `flows`, `stepping`, `integrals`), with a term for each discontinuity that
moves (`switches`, `decisions`). The other modules hold the rules for SciPy's functions.
"""

from wengert.library.registry import after_import

after_import("scipy.optimize", "wengert.solvers.roots")
after_import("scipy.optimize", "wengert.solvers.minima")
after_import("scipy.optimize", "wengert.solvers.older_interfaces")
after_import("scipy.integrate", "wengert.solvers.quadrature")
after_import("scipy.integrate", "wengert.solvers.odes")
after_import("scipy.sparse.linalg", "wengert.solvers.krylov")
after_import("scipy.sparse.linalg", "wengert.solvers.spectra")
after_import("scipy.sparse.linalg", "wengert.solvers.least_squares")
after_import("scipy.integrate", "wengert.solvers.boundaries")
after_import("scipy.interpolate", "wengert.solvers.crossings")
