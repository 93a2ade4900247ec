"""Orthogonal and spectral decompositions, and the smooth functions that are computed from them.

A decomposition's value is LAPACK's, and its derivative follows the signs and phases that LAPACK
chooses. Vectors at a tie have no derivative. Their tangents are multiplied by NaN, which
`transforms.strong_zeros` removes wherever they turn out to be unused.
"""
