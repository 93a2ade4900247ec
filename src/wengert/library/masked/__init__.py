"""`numpy.ma`, on a pair of arrays. `capture.masked` decides when these functions are called.

What lies under a mask is what NumPy leaves there, since `.data` and `np.asarray` show it.
"""
