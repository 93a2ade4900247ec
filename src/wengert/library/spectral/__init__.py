"""`numpy.linalg` and `scipy.linalg`: QR, eigenvalues, singular values and least squares."""
