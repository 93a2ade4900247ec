"""From a Python function to a program, by partial evaluation of its bytecode.

`bytecode` and `flow` read code; `evaluator`, `instructions`, `objects` and `builtins` run it;
`heap`, `guards` and `export` deal with the world outside the call; `branches` and `loops` keep
control flow in the program; `opaque` leaves calls to run time; `driver` puts it all together.
"""
