"""Datasets and loaders."""

import collections

import numpy as np
import pytest

import wengert as wg
from wengert.data import DataLoader, Subset, TensorDataset, random_split

X, Y = np.arange(20, dtype=np.float32).reshape(10, 2), np.arange(10)
DATASETS = {
    "arrays": TensorDataset(X, Y),
    "tensors": TensorDataset(wg.tensor(X), wg.tensor(Y)),
    "pairs": list(zip(X, Y.tolist())),
    "subsets": Subset(Subset(TensorDataset(X[::-1], Y[::-1]), range(10)), Y[::-1]),
}


def labels(loader):
    return [y.tolist() for _, y in loader]


@pytest.mark.parametrize("dataset", DATASETS.values(), ids=DATASETS)
@pytest.mark.parametrize(("drop_last", "count"), [(False, 3), (True, 2)])
def test_batches_in_order(dataset, drop_last, count):
    loader = DataLoader(dataset, batch_size=4, drop_last=drop_last)
    assert len(loader) == count == len(list(loader))
    for start, (x, y) in zip(range(0, 10, 4), loader):
        np.testing.assert_array_equal(x.numpy(), X[start : start + 4], strict=True)
        np.testing.assert_array_equal(y.numpy(), Y[start : start + 4], strict=True)
        x.zero_()
    assert X.sum() == 190


@pytest.mark.parametrize("dataset", DATASETS.values(), ids=DATASETS)
def test_each_epoch_has_its_own_seeded_order(dataset):
    loader = DataLoader(dataset, 3, shuffle=True)
    wg.manual_seed(5)
    first, second = labels(loader), labels(loader)
    wg.manual_seed(5)
    assert labels(loader) == first != second
    assert sorted(sum(first, [])) == sorted(sum(second, [])) == Y.tolist()
    assert all(x[:, 0].tolist() == (2 * y).tolist() for x, y in loader)


def test_other_sources_of_order():
    dataset, order = DATASETS["arrays"], np.random.default_rng(3).permutation(10).tolist()
    assert labels(DataLoader(dataset, 10, True, generator=np.random.default_rng(3))) == [order]
    assert labels(loader := DataLoader(dataset, 2, sampler=[7, 7, 1])) == [[7, 7], [1]]
    assert len(loader) == 2
    assert labels(DataLoader(dataset, batch_sampler=[[4], [0, 9]])) == [[4], [0, 9]]
    assert labels(DataLoader(TensorDataset(X[:0], Y[:0]), shuffle=True, num_workers=0)) == []


def test_a_subclass_and_a_collate_fn_see_single_samples():
    class Doubled(TensorDataset):
        def __getitem__(self, index):
            x, y = super().__getitem__(index)
            return x, 2 * y.item()

    assert labels(DataLoader(Subset(Doubled(X, Y), [1, 4]), 2)) == [[2, 8]]
    assert list(DataLoader(DATASETS["arrays"], 4, collate_fn=len)) == [4, 4, 2]


def test_structures_are_collated():
    Point = collections.namedtuple("Point", "x name")
    (batch,) = DataLoader([{"at": Point(k / 2, str(k)), "odd": k == 1} for k in range(2)], 2)
    assert (batch["at"].x.tolist(), batch["at"].name) == ([0, 0.5], ["0", "1"])
    np.testing.assert_array_equal(batch["odd"].numpy(), [False, True], strict=True)


@pytest.mark.parametrize("dataset", [TensorDataset, lambda x: [(row,) for row in x]])
def test_gradients_reach_the_data(dataset):
    x = wg.tensor(X, requires_grad=True)
    for (batch,) in DataLoader(dataset(x), 5, shuffle=True):
        (batch**2).sum().backward()
    np.testing.assert_array_equal(x.grad.numpy(), 2 * X)


@pytest.mark.parametrize(("lengths", "counts"), [([7, 3], [7, 3]), ([0.25, 0.25, 0.5], [3, 2, 5])])
def test_random_split(lengths, counts):
    wg.manual_seed(0)
    parts = list(map(list, random_split(range(10), lengths)))
    assert list(map(len, parts)) == counts
    assert sum(parts, []) != sorted(sum(parts, [])) == Y.tolist()
    wg.manual_seed(0)
    assert list(map(list, random_split(range(10), lengths))) == parts


@pytest.mark.parametrize(
    ("act", "error", "message"),
    [
        (lambda: TensorDataset(X, Y[1:]), ValueError, "one length"),
        (lambda: TensorDataset(), ValueError, "one length"),
        (lambda: random_split(Y, [5, 4]), ValueError, "add up to 10"),
        (lambda: random_split(Y, [11, -1]), ValueError, "negative"),
        (lambda: DataLoader(Y, 0), ValueError, "batch_size"),
        (lambda: DataLoader(iter(Y)), TypeError, "indexable"),
        (lambda: DataLoader(Y, num_workers=2), NotImplementedError, "num_workers"),
        (lambda: DataLoader(Y, shufle=True), TypeError, "shufle"),
        (lambda: DataLoader(Y, shuffle=True, sampler=[0]), ValueError, "excludes"),
        (lambda: DataLoader(Y, generator=0), TypeError, "default_rng"),
        (lambda: list(DataLoader([X, X[1:]], 2)), ValueError, r"\(9, 2\)"),
        (lambda: list(DataLoader([[1], [1, 2]], 2)), ValueError, "differ in length"),
        (lambda: list(DataLoader([{"a": 1}, {"b": 1}], 2)), ValueError, "keys"),
        (lambda: list(DataLoader([None])), TypeError, "collate_fn"),
    ],
)
def test_bad_input(act, error, message):
    with pytest.raises(error, match=message):
        act()
