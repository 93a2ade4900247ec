"""`scipy.integrate`, on samples."""
