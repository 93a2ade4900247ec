"""`numpy.linalg` and `scipy.linalg`: solves, determinants and triangular factors."""
