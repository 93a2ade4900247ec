"""Other ways to differentiate under the same operators: differences, complex steps, JAX, PyTorch.

An engine sees only a function from one real vector to another, in which a complex number is two
entries. So wengert's conventions are kept in one place, whatever the engine's own may be.
"""
