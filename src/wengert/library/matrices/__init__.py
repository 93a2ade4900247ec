"""`scipy.linalg`: banded systems, matrix equations, matrix functions and special matrices."""

from wengert.library.matrices import constructors, equations, functions, systems  # noqa: F401
