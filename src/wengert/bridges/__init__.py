"""NumPy functions inside JAX and PyTorch, for `wengert.interop`.

Each derivative and each batched form of an operation is again an operation. So one rule for each
of a framework's transforms serves for all their compositions.
"""
