"""The closed set of operations that programs are made of, each with all of its rules."""
