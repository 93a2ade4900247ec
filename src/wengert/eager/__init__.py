"""Tensors that compute at once and remember how, for `backward()`.

An operation is a plain NumPy function. Its forward and backward programs are derived as `vjp`
derives them, and cached. The graph is ordinary Python, so under `jit` capture interprets it away.
"""
