"""What a release or a platform may lack costs a refusal or some speed, and never a wrong answer."""

import ctypes

import numpy as np
import pytest
import scipy.fft
import scipy.linalg
import scipy.special
from numpy.testing import assert_allclose
from scipy.linalg import cython_lapack

import wengert as wg
from wengert.backends.native import compile_program, cpython, jit, lapack
from wengert.ir import ArrayType, build
from wengert.library import registry
from wengert.primitives.linear_maps import matmul

X = np.random.default_rng(0).normal(size=(70, 70))


@pytest.mark.parametrize(
    ("package", "name"), [(scipy.linalg, "pinv"), (scipy.special, "erf"), (scipy.fft, "dct")]
)
def test_rules_that_fail_to_load(monkeypatch, package, name):
    module, function = package.__name__, getattr(package, name)
    registry.load_ready()
    monkeypatch.delitem(registry.RULES, function)
    monkeypatch.setattr(registry, "_FAILURES", {})

    def load_half():
        registry.implements(function, np.sin)(lambda x: x)
        raise AttributeError("a private name has gone")

    registry.after_import(module, load_half)
    x, constant = X[:3, :3], X[3:6, :3]
    found = wg.grad(lambda x: np.sum(np.sin(x) * function(constant)))(x)
    assert_allclose(found, np.cos(x) * function(constant))
    with pytest.raises(wg.TraceError, match=f"rules for {module} .*a private name has gone"):
        wg.grad(lambda x: np.sum(function(x)))(x)


def check_runs_on_numpy(reason):
    with pytest.warns(RuntimeWarning, match=reason):
        g = wg.prepare(wg.grad(lambda x: np.linalg.slogdet(np.sin(x))[1]), X)
    assert "run as NumPy" in wg.explain(g)
    assert_allclose(g(X), np.cos(X) * np.linalg.inv(np.sin(X)).T, atol=1e-11)


def test_lapack_with_wide_integers(monkeypatch):
    @ctypes.CFUNCTYPE(None, *[ctypes.POINTER(ctypes.c_int64)] * 3)
    def ilaver(major, minor, patch):
        major[0], minor[0], patch[0] = 3, 12, 0

    address = ctypes.cast(ilaver, ctypes.c_void_p)
    new_capsule = ctypes.PYFUNCTYPE(ctypes.py_object, *[ctypes.c_void_p] * 3)
    capsule = new_capsule(("PyCapsule_New", ctypes.pythonapi))(address, None, None)
    monkeypatch.setitem(cython_lapack.__pyx_capi__, "ilaver", capsule)
    lapack.address_of.cache_clear()
    check_runs_on_numpy("64-bit integers")


def test_routine_that_is_not_exported(monkeypatch):
    monkeypatch.delitem(cython_lapack.__pyx_capi__, "dgetrf")
    lapack.address_of.cache_clear()
    check_runs_on_numpy("does not export dgetrf")


def test_size_too_large_for_blas():
    types = [ArrayType(shape, X.dtype) for shape in ((100, 2**31), (2**31, 100))]
    with pytest.warns(RuntimeWarning, match="too large for BLAS"):
        assert compile_program(build(types, lambda a, b: [matmul(a, b)])) is None


def test_unknown_layout(monkeypatch):
    monkeypatch.setattr(cpython, "ARRAY_FLAGS", cpython.ARRAY_FLAGS - 8)
    cpython.check_layouts.cache_clear()
    check_runs_on_numpy("unknown layout")


def test_symbol_that_the_c_library_lacks(monkeypatch):
    real = jit._machine_code
    monkeypatch.setattr(
        jit, "_machine_code", lambda text: real(text.replace("@calloc", "@absent_calloc"))
    )
    check_runs_on_numpy("cannot link")
