"""What a file holds, and what is refused."""

import json
import math
import pickle
import struct

import numpy as np
import pytest
import safetensors.numpy

import wengert as wg

GRID = np.arange(12.0).reshape(3, 4)
ARRAYS = {
    **{code: GRID.astype(code) for code in "?bBhHiIlLefd"},
    "complex64": (GRID - 2j).astype("F").T,
    "complex128": np.array([complex(math.inf, 0.1), complex(-0.0, math.nan)]),
    "complex number": np.array(0.1 + 2j),
    "complex and empty": np.zeros((2, 0), complex),
    "transposed": GRID.T,
    "strided": GRID[::-1, ::2],
    "broadcast": np.broadcast_to(GRID[0], (2, 4)),
    "no axes": np.array(2.5),
    "empty": np.zeros((0, 3), "f"),
}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "state.safetensors"


def spelt(value):
    """A form that is equal only if types, order and bits are."""
    if isinstance(value, wg.Tensor | np.ndarray | np.generic):
        array = np.asarray(value)
        return type(value), array.dtype, array.shape, array.tobytes()
    if isinstance(value, dict | list | tuple):
        return type(value), [spelt(x) for x in (value.items() if type(value) is dict else value)]
    return type(value), repr(value)


def handmade(header, data=b""):
    text = json.dumps(header).encode()
    return struct.pack("<Q", len(text)) + text + data


def with_document(text, **arrays):
    return safetensors.numpy.save(arrays, {"wengert": text})


@pytest.mark.parametrize(
    "state",
    [
        ARRAYS,
        {name: wg.from_numpy(x) for name, x in ARRAYS.items()},
        {"view": wg.tensor(GRID).T[1:], "tied": (tied := wg.tensor(GRID)), "again": tied},
        [1, 1.0, -0.0, 0.1, 5e-324, math.inf, -math.inf, math.nan, 2**80, True, None, 1 - 2j],
        ["", "inf", "é\n\udc80", (), [], {}, ((1,), [2]), {"tuple": [1]}, {"tensor": "a"}],
        {0: GRID, "0": -GRID, (1, "a"): GRID, None: 1, 0.5: 2, "\udc80": GRID, np.int64(3): GRID},
        {"a.b": GRID, "a": {"b": -GRID}, "__metadata__": GRID, "": GRID},
        (np.float32(0.1), np.float64(0.1), np.int8(-3), np.True_, np.complex128(1j)),
        wg.tensor(1.5),
        {},
        None,
    ],
)
def test_round_trip(state, path):
    wg.save(state, path)
    assert spelt(wg.load(str(path))) == spelt(state)


def test_a_models_state_is_an_ordinary_file(path):
    model = wg.nn.Sequential(wg.nn.Linear(2, 3), wg.nn.BatchNorm1d(3))
    wg.save(model.state_dict(), path)
    arrays = {name: x.numpy() for name, x in model.state_dict().items()}
    np.testing.assert_equal(safetensors.numpy.load_file(path), arrays)


def test_what_is_loaded_is_native_writeable_and_a_leaf(path):
    wg.save([GRID.astype(">f8"), wg.tensor(GRID, requires_grad=True) * 2], path)
    array, tensor = wg.load(path)
    array += 1
    tensor += 1
    assert spelt([array, tensor]) == spelt([GRID + 1, wg.tensor(2 * GRID + 1)])
    assert not tensor.requires_grad


@pytest.mark.parametrize("metadata", [{}, {"__metadata__": {"format": "pt"}}])
def test_a_plain_file_with_bfloat16(metadata, path):
    header = {"w": {"dtype": "BF16", "shape": [1, 3], "data_offsets": [0, 6]}}
    path.write_bytes(handmade(metadata | header, struct.pack("<3H", 0x3F80, 0xC049, 0x7F80)))
    assert spelt(wg.load(path)) == spelt({"w": wg.tensor([[1, -3.140625, math.inf]], "f")})


def circular():
    state = []
    state.append(state)
    return state


@pytest.mark.parametrize(
    ("state", "message"),
    [
        ({"a": [0, len]}, r"state\['a'\]\[1\]"),
        ({"model": wg.nn.Tanh()}, r"state_dict\(\)"),
        ({"a": np.array(["text"])}, "<U4"),
        ({"a": np.array([None])}, "object"),
        ({"a": np.ma.masked_array([1.0], [True])}, "MaskedArray"),
        ({"a": {1}}, "set"),
        ({b"a": 1}, "bytes"),
        (circular(), "holds itself"),
    ],
)
def test_what_cannot_be_saved_touches_nothing(state, message, path):
    path.write_bytes(b"old")
    with pytest.raises((TypeError, ValueError), match=message):
        wg.save(state, path)
    assert [x.read_bytes() for x in path.parent.iterdir()] == [b"old"]


def test_every_truncation_is_an_error_that_names_the_file(path):
    wg.save({"w": GRID[0], "epoch": 3}, path)
    contents = path.read_bytes()
    for length in range(len(contents)):
        path.write_bytes(contents[:length])
        with pytest.raises(ValueError, match=r"state\.safetensors: it is truncated"):
            wg.load(path)


FOREIGN = [
    (b"weight,bias\n1,2\n", "no safetensors file"),
    (pickle.dumps({"w": [1.0]}), "no safetensors file"),
    (b"PK\x03\x04" + bytes(40), "torch.save"),
    (handmade({"w": {"dtype": "F8_E5M2", "shape": [1], "data_offsets": [0, 1]}}, b"0"), "'w'.*F8"),
    (with_document('{"version": 2, "else": 0}'), "format version 2.*Upgrade"),
    (with_document('{"version": 1, "state": {"tensor": "w"}}'), "'w' is missing"),
    (with_document('{"version": 1, "state": null}', w=GRID), "no place for the tensor 'w'"),
    (with_document('{"version": 1, "state": {"class": "Linear"}}'), "damaged"),
    (with_document('{"version": 1}'), "damaged"),
    (with_document("[1]"), "damaged"),
    (with_document("{"), "damaged"),
]


@pytest.mark.parametrize(("contents", "message"), FOREIGN, ids=range(len(FOREIGN)))
def test_a_foreign_file(contents, message, path):
    path.write_bytes(contents)
    with pytest.raises(ValueError, match=rf"state\.safetensors: .*{message}"):
        wg.load(path)
