"""Ways to run a program: on NumPy, or as native code."""
