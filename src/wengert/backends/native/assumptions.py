"""What native code takes on trust, and what happens when a check of it fails.

Checked in the running process:

- `cpython`: pointers have 64 bits, where an ndarray keeps its data and flags, the values of those
  flags, and the version of NumPy's table of C functions.
- `lapack`: SciPy exports the routine, and its integers have 32 bits and hold the sizes.
- `special`: each function's signature. One of an unknown form is called back in Python.
- `jit`: LLVM can link for this platform, and the process has each symbol of the C library used.

Promised by their documentation, and not checked:

- CPython is reached through its public functions alone. Counts of references change only through
  `Py_IncRef` and `Py_DecRef`, so nothing depends on how an object's header is laid out.
- The `PyThread_` locks need no interpreter, and any thread may release one.
- SciPy's wrappers of BLAS and LAPACK need no interpreter and take no hidden lengths of strings.
"""


class UnmetAssumption(Exception):
    """Native code cannot be made here. The program runs on NumPy instead, with a warning."""
