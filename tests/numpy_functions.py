"""Every public function of NumPy, by what becomes of its derivative.

A function counts as differentiated only if it has a call here, which test_support_table.py checks
against finite differences.
"""

import numpy as np
from numpy import polynomial

FAMILIES = {
    "poly": "polynomial", "cheb": "chebyshev", "leg": "legendre", "lag": "laguerre",
    "herm": "hermite", "herme": "hermite_e",
}  # fmt: skip
NAMESPACES = {
    "numpy": np,
    "numpy.ndarray": np.ndarray,
    "numpy.linalg": np.linalg,
    "numpy.fft": np.fft,
    "numpy.emath": np.emath,
    "numpy.lib.stride_tricks": np.lib.stride_tricks,
    "numpy.polynomial": polynomial,
    **{
        f"numpy.polynomial.{name}": getattr(polynomial, name)
        for name in (*FAMILIES.values(), "polyutils")
    },
}
_WORKING_CLASSES = {
    "broadcast",
    "matrix",
    "ndenumerate",
    "ndindex",
    "nditer",
    "poly1d",
    "vectorize",
}


def public_functions():
    """By namespace and name. Of the classes, dtypes and exceptions are not counted."""
    found = {}
    for prefix, namespace in NAMESPACES.items():
        names = getattr(namespace, "__all__", None) or dir(namespace)
        for name in sorted(n for n in names if not n.startswith("_")):
            thing = getattr(namespace, name)
            is_counted = namespace is polynomial or name in _WORKING_CLASSES
            if callable(thing) and (is_counted or not isinstance(thing, type)):
                found[prefix, name] = thing
    return found


def _keys(names):
    """`sin` is ("numpy", "sin"), `.sum` a method, and `*val` the six `polyval` to `hermeval`."""
    for name in names.split():
        if "*" in name:
            for prefix, module in FAMILIES.items():
                yield f"numpy.polynomial.{module}", name.replace("*", prefix)
        else:
            module, _, last = f"numpy.{'ndarray' * name.startswith('.')}{name}".rpartition(".")
            yield module, last


def _by_function(table):
    return {key: text for text, names in table.items() for key in _keys(names)}


LEFT_OUT = _by_function(
    {
        "it returns arrays of objects; `np.vectorize` is followed": "frompyfunc",
        "only `nditer` is followed": "nested_iters",
        "it changes the array object; `np.resize` makes a new one": ".resize",
    }
)

NO_DERIVATIVE = _by_function(
    {
        "the result is made of positions, counts or truth values": """
            all allclose any argmax argmin argpartition argsort argwhere array_equal array_equiv
            count_nonzero diag_indices diag_indices_from digitize equal flatnonzero greater
            greater_equal indices isclose iscomplex isfinite isin in1d isinf isnan isneginf
            isposinf isreal ix_ less less_equal lexsort logical_and logical_not logical_or
            logical_xor mask_indices nanargmax nanargmin ndindex nonzero not_equal
            ravel_multi_index searchsorted signbit tril_indices tril_indices_from triu_indices
            triu_indices_from unravel_index linalg.matrix_rank .all .any .argmax .argmin
            .argpartition .argsort .nonzero .searchsorted""",
        "the result is constant between jumps": """
            around ceil fix floor floor_divide rint round spacing trunc .round""",
        "it makes constants": """
            bartlett blackman empty empty_like eye hamming hanning identity ones ones_like tri
            zeros zeros_like *gauss polynomial.chebyshev.chebpts1 polynomial.chebyshev.chebpts2
            polynomial.legendre.legweight""",
        "it works on integers, bits or dates": """
            bitwise_and bitwise_count bitwise_invert bitwise_left_shift bitwise_not bitwise_or
            bitwise_right_shift bitwise_xor busday_count busday_offset datetime_data gcd invert
            is_busday isnat lcm left_shift packbits right_shift unpackbits .byteswap .getfield
            .setfield""",
        "it asks about types, shapes or memory": """
            broadcast_shapes can_cast common_type iscomplexobj isdtype isfortran isrealobj
            isscalar issubdtype iterable may_share_memory min_scalar_type mintypecode ndim
            promote_types result_type shape shares_memory size typename .setflags""",
        "it reads or writes text, bytes or files": """
            array2string array_repr array_str base_repr binary_repr datetime_as_string
            format_float_positional format_float_scientific frombuffer fromfile fromregex
            fromstring genfromtxt load loadtxt save savetxt savez savez_compressed .dump .dumps
            .tobytes .tofile .tostring polynomial.polyutils.format_float""",
        "it is a setting, or describes NumPy itself": """
            einsum_path get_include get_printoptions getbufsize geterr geterrcall info
            printoptions set_printoptions setbufsize seterr seterrcall show_config show_runtime
            test polynomial.set_default_printstyle""",
    }
)

# The arguments are vectors x and y of length 4, u and v of 3, and p between 0 and 1; z is complex;
# A is 3 by 4, S is 3 by 3, and T has three axes; s is a number. `after` calls a function on a copy
# of its first argument, and returns that.
CALLS = _by_function(
    {
        "f(p)": """
            acos arccos arcsin arctanh asin atanh log log10 log1p log2 sqrt
            polynomial.chebyshev.chebweight polynomial.hermite.hermweight
            polynomial.hermite_e.hermeweight polynomial.laguerre.lagweight""",
        "f(p + 1)": "acosh arccosh emath.arccos emath.arcsin emath.arctanh",
        "f(x)": """
            abs absolute amax amin arcsinh arctan array asanyarray asarray asarray_chkfinite
            ascontiguousarray asinh atan atleast_1d atleast_2d atleast_3d average cbrt copy cos
            cosh cumprod cumsum cumulative_prod cumulative_sum deg2rad degrees diag diagflat
            diff ediff1d exp exp2 expm1 fabs flip frexp from_dlpack gradient histogram_bin_edges
            i0 max mean median min modf nan_to_num nancumprod nancumsum nanmax nanmean nanmedian
            minmax nanmin nanprod nanstd nansum nanvar negative poly polyder polyint positive prod
            ptp rad2deg radians real_if_close reciprocal require roots sin sinc sinh sort
            sort_complex square std sum tan tanh trapezoid trapz trim_zeros unique unique_all
            unique_counts unique_inverse unique_values unwrap vander var emath.log emath.log10
            emath.log2 emath.sqrt fft.fft fft.fftshift fft.hfft fft.ifft fft.ifftshift fft.ihfft
            fft.irfft fft.rfft linalg.norm linalg.vector_norm .copy .cumprod .cumsum .max .mean
            .min .prod .std .sum .tolist .var .view *companion *der *fromroots *int *mulx *roots
            *trim *2poly poly2* polynomial.polyutils.getdomain polynomial.polyutils.trimcoef
            polynomial.polyutils.trimseq""",
        "f(z)": "angle conj conjugate imag real sign .conj .conjugate",
        "f(A)": """
            asfortranarray corrcoef cov diagonal fliplr flipud matrix_transpose permute_dims
            ravel rot90 squeeze trace transpose tril triu unstack fft.fft2 fft.fftn fft.ifft2
            fft.ifftn fft.irfft2 fft.irfftn fft.rfft2 fft.rfftn linalg.cond linalg.diagonal
            linalg.matrix_norm linalg.matrix_transpose linalg.pinv linalg.qr linalg.svdvals
            linalg.trace .diagonal .flatten .ravel .squeeze .trace .transpose""",
        "f(S @ S.T + np.eye(3))": """
            linalg.cholesky linalg.det linalg.eig linalg.eigh linalg.eigvals linalg.eigvalsh
            linalg.inv linalg.slogdet linalg.svd""",
        "f(x, y)": """
            add append arctan2 atan2 broadcast_arrays convolve copysign correlate divide divmod
            dot fmax fmin fmod hypot inner kron linspace logaddexp logaddexp2 logspace matmul
            maximum meshgrid minimum mod multiply nextafter outer polyadd polymul polysub
            polyval remainder setdiff1d setxor1d subtract true_divide union1d vdot vecdot
            linalg.matmul linalg.outer linalg.vecdot .dot *add *mul *sub *val
            polynomial.polynomial.polyvalfromroots""",
        "f(p, p + 1)": "emath.logn emath.power float_power geomspace pow power",
        "f(x, u)": "polydiv *div",
        "f(u, v)": "cross linalg.cross",
        "(f(S) * f(S).I.T).A": "asmatrix matrix",
        "(f([[S, A]]) * f([[S, A]]).T).A": "bmat",
        "f(A, x)": "matvec",
        "f(u, A)": "vecmat",
        "f(S, u)": "linalg.solve linalg.tensorsolve",
        "f(A.T, x)": "linalg.lstsq",
        "f(A, A)": "tensordot linalg.tensordot",
        "f(S, 1)": "linalg.tensorinv",
        "f(S, 2)": "linalg.matrix_power",
        "f([S, S, A])": "linalg.multi_dot",
        "f([x, y])": """
            block column_stack concat concatenate dstack hstack row_stack stack vstack
            polynomial.polyutils.as_series""",
        "f(x, 2)": """
            array_split delete hsplit ldexp pad partition repeat resize roll split take tile
            .item .repeat .take lib.stride_tricks.sliding_window_view *pow *vander""",
        "f(T, 2)": "dsplit expand_dims rollaxis vsplit",
        "f(T, 0, 2)": "moveaxis swapaxes .swapaxes",
        "f(A, (2, 6))": "reshape .reshape",
        "f(x, (2, 4))": "broadcast_to",
        "f(x, (3, 2), (8, 8))": "lib.stride_tricks.as_strided",
        "f(x, p[0])": "full_like nanpercentile nanquantile percentile quantile",
        "f(4, s)": "fft.fftfreq fft.rfftfreq full kaiser",
        "f(0 * np.arange(4), x)": "heaviside",
        "f(s, s + 2.5)": "arange *line",
        "f(x, complex)": "astype fromiter .astype",
        "f(x, 'cpu')": ".to_device",
        "f(x, -0.5, p)": "clip .clip",
        "f(x, 1, s)": "insert",
        "f(x, x[1:])": "intersect1d",
        "f(p * 3, np.arange(4) + p / 2, y)": "interp",
        "f(x, y, 2)": "polyfit *fit",
        "f(x, y, S)": "*grid2d *val2d",
        "f(x, y, p, T)": "*grid3d *val3d",
        "f(x, y, [1, 2])": "*vander2d",
        "f(x, y, p, [1, 2, 1])": "*vander3d",
        "f(x[:2], y[:2])": "polynomial.polyutils.mapparms",
        "f(p, x[:2], y[:2])": "polynomial.polyutils.mapdomain",
        "f(u)(x)": """
            poly1d polynomial.Chebyshev polynomial.Hermite polynomial.HermiteE
            polynomial.Laguerre polynomial.Legendre polynomial.Polynomial""",
        "f(lambda t: np.sin(s * t), 2)": "polynomial.chebyshev.chebinterpolate",
        "f([0, 2, 2, 1], x)": "bincount",
        "f(x, 2, weights=p, density=True)": "histogram",
        "f(x, y, 2, weights=p)": "histogram2d",
        "f(A.T, 2, weights=p)": "histogramdd",
        "f('ij,j', A, x)": "einsum",
        "f(x > y, x, y)": "where",
        "f([x > y], [x], s)": "select",
        "f(x, [x > y], [np.sin, np.cos])": "piecewise",
        "f([True, False, True, True], x)": "compress extract",
        "f(x, [True, False, True, True])": ".compress",
        "f(np.int64(x > y), [x, y])": "choose .choose",
        "f(x, np.argsort(y), 0)": "take_along_axis",
        "f(np.prod, 0, A)": "apply_along_axis",
        "f(np.prod, T, [0, 2])": "apply_over_axes",
        "f(lambda i, j: i * s + j, (2, 2))": "fromfunction",
        "f(np.sin)(x)": "vectorize",
        "[a * b for a, b in f(x, y)]": "broadcast",
        "[a * a for a in f(x)]": "nditer",
        "[a * i for (i,), a in f(x)]": "ndenumerate",
        "after(f, x)": ".sort",
        "after(f, x, 2)": ".partition",
        "after(f, S, s)": "copyto fill_diagonal .fill",
        "after(f, x, [0, 2], s)": "put .put",
        "after(f, x, x > y, p)": "place putmask",
        "after(f, x, np.argsort(y), p, 0)": "put_along_axis",
    }
)
