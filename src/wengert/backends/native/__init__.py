"""The native back end: a whole program as one function of machine code, through LLVM.

`lowering` and `fusion` decide what is computed where; `blocks`, `kernels` and `elements` write
LLVM IR for blocks, stored arrays and single elements; `entry` and `jit` make it callable.
"""

from wengert.backends.native.entry import compile_program

__all__ = ["compile_program"]
