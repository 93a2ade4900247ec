"""SciPy's root finders and integrators, differentiated by their mathematics."""
