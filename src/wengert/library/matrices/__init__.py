"""`scipy.linalg`: banded systems, matrix equations, matrix functions and special matrices."""
