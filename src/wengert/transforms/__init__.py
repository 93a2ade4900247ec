"""Programs in, programs out: forward mode, reverse mode, batching and simplification.

A differentiating transform takes operations that were removed from the current scope, and emits
them again with more beside them. The original variables keep their values, so that everything
else that refers to them, the state of a capture included, stays valid.
"""
