"""QR, eigenvalues and singular values, through LAPACK."""
