"""`scipy.linalg`: banded systems, matrix equations, matrix functions and special matrices."""

from wengert.library.matrices import constructors, systems  # noqa: F401
