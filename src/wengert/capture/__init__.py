"""From a Python function to a program, by partial evaluation of its bytecode.

- Reading code: `bytecode`, `flow`.
- Running it: `evaluator`, `frames`, `instructions`, `control`, `calls`, `following`,
  `generators`.
- Python's object model and library: `attributes`, `objects`, `containers`, `comparisons`,
  `conversions`, `builtins`, `reflection`, `sequences`, `copies`, `standard_library`, `prelude*`.
- NumPy's own classes: `numpy_objects`, `matrices`, `masked`. Those of pandas: `labelled*`.
- The world outside the call: `heap`, `inputs`, `guards`, `export`, `recall`.
- Keeping control flow in the program: `regions`, `forms`, `branches`, `loops`, `carries`,
  `collectors`.
- Leaving calls to run time: `opaque`, `outcomes`, `escape`, `sharing`, `journal`, `quiet`.
- Putting it together: `session`, `lazy`, `driver`.
"""
