"""pandas' Series and DataFrames, as arrays with labels. `capture.labelled` calls these functions.

Values are traced, and never written. Labels are pandas' own objects, and pandas is asked what they
mean. A function here raises `Unsupported` wherever it might differ from pandas.
"""
