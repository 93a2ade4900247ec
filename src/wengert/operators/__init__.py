"""The public operators. Each is an intrinsic of the evaluator, and so they nest."""
