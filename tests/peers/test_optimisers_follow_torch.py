"""Optimisers, clipping, schedules and saved files, beside PyTorch's."""

import numpy as np
import pytest
from frameworks import framework

import wengert as wg

torch = framework("torch")
safetensors_torch = framework("safetensors.torch")

pytestmark = pytest.mark.filterwarnings("error::wengert.RetraceWarning")
both_ways = pytest.mark.parametrize("jitted", [False, True], ids=["eager", "jitted"])

OPTIMISERS = [
    ("SGD", {}),
    ("SGD", {"lr": 0.1, "momentum": 0.9, "dampening": 0.3, "weight_decay": 0.1}),
    ("SGD", {"lr": 0.1, "momentum": 0.8, "nesterov": True, "maximize": True}),
    ("Adagrad", {}),
    ("Adagrad", {"lr_decay": 0.2, "weight_decay": 0.1, "initial_accumulator_value": 0.5}),
    ("Adagrad", {"eps": 0.1, "maximize": True}),
    ("RMSprop", {}),
    ("RMSprop", {"alpha": 0.7, "momentum": 0.6, "eps": 0.1, "weight_decay": 0.1}),
    ("RMSprop", {"alpha": 0.7, "centered": True, "maximize": True}),
    ("Adam", {}),
    ("Adam", {"lr": 0.1, "betas": (0.6, 0.5), "amsgrad": True, "weight_decay": 0.3}),
    ("Adam", {"lr": 0.1, "eps": 0.1, "maximize": True, "weight_decay": 0.3}),
    ("AdamW", {}),
    ("AdamW", {"lr": 0.1, "weight_decay": 0.5, "amsgrad": True, "maximize": True}),
]
SCHEDULES = [
    ("StepLR", {"step_size": 3}),
    ("MultiStepLR", {"milestones": [5, 0, 2, 5], "gamma": 0.5}),
    ("ExponentialLR", {"gamma": 0.8}),
    ("CosineAnnealingLR", {"T_max": 4}),
    ("CosineAnnealingLR", {"T_max": 1, "eta_min": 0.01}),
    ("LinearLR", {}),
    ("LinearLR", {"start_factor": 1.0, "end_factor": 0.0, "total_iters": 7}),
    ("LambdaLR", {"lr_lambda": lambda k: (k + 1) / 4 if k < 4 else 1}),
    ("LambdaLR", {"lr_lambda": [lambda k: 0.9**k, lambda k: min(1, 3 / (k + 1))]}),
    ("ReduceLROnPlateau", {"patience": 1}),
    ("ReduceLROnPlateau", {"patience": 0, "cooldown": 2, "mode": "max", "min_lr": [0.02, 0]}),
    ("ReduceLROnPlateau", {"patience": 1, "threshold": 0.3, "threshold_mode": "abs", "eps": 0.02}),
]
METRICS = [3.0, 2.0, 1.9, 2.1, 1.8, 1.0, 1.0, 1.2, np.nan, 4.0, 0.5, 0.6, 0.7, 0.8]


def draw(seed):
    """A matrix, a number and a complex vector."""
    rng = np.random.default_rng(seed)
    matrix, pairs = rng.normal(size=(3, 4)).astype("f"), rng.normal(size=10).astype("f")
    return [matrix, np.array(rng.normal(), "f"), pairs.view("F")]


def parameters(library, count=3):
    return [library.tensor(x, requires_grad=True) for x in draw(0)[:count]]


def set_grads(library, tensors, grads):
    for p, grad in zip(tensors, grads):
        p.grad = library.tensor(grad)


def assert_close(ours, theirs):
    for a, b in zip(ours, theirs, strict=True):
        np.testing.assert_allclose(a.detach().numpy(), b.detach().numpy(), rtol=1e-5, atol=3e-7)


def assert_is_one_program(step):
    assert "Calls into Python:\n  none" in wg.explain(step)
    assert step._captures.retraces <= 1


def stepper(library, name, options):
    tensors = parameters(library)
    optimiser = getattr(library.optim, name)(tensors, **options)

    def step(grads):
        set_grads(library, tensors, grads)
        optimiser.step()

    return tensors, optimiser, step


@both_ways
@pytest.mark.parametrize(("name", "options"), OPTIMISERS)
def test_optimiser(name, options, jitted):
    ours, optimiser, step = stepper(wg, name, options)
    theirs, peer, peer_step = stepper(torch, name, options)
    step = wg.jit(step) if jitted else step
    for seed in range(1, 9):
        step(draw(seed))
        peer_step(draw(seed))
        assert_close(ours, theirs)
    if jitted:
        assert_is_one_program(step)
    saved, expected = optimiser.state_dict(), peer.state_dict()
    assert saved["param_groups"][0].items() <= expected["param_groups"][0].items()
    assert saved["state"].keys() == expected["state"].keys()
    for number, state in saved["state"].items():
        assert state.keys() == expected["state"][number].keys()
        assert_close(state.values(), [expected["state"][number][key] for key in state])


@pytest.mark.parametrize(("name", "options"), OPTIMISERS[1::3])
def test_resuming_from_torchs_optimiser(name, options):
    ours, optimiser, step = stepper(wg, name, {})
    theirs, peer, peer_step = stepper(torch, name, options)
    for seed in (1, 2):
        peer_step(draw(seed))
    optimiser.load_state_dict(peer.state_dict())
    for p, q in zip(ours, theirs):
        p.data = q.detach().numpy()
    peer_step(draw(3))
    step(draw(3))
    assert_close(ours, theirs)


@both_ways
@pytest.mark.parametrize(("name", "options"), SCHEDULES)
def test_schedule(name, options, jitted):
    def scheduled(library):
        first, second = parameters(library, 2)
        optimiser = library.optim.SGD([{"params": [first]}, {"params": [second], "lr": 0.3}], 0.1)
        scheduler = getattr(library.optim.lr_scheduler, name)(optimiser, **options)

        def step(metric):
            optimiser.step()
            scheduler.step(*[metric] * (name == "ReduceLROnPlateau"))
            return [group["lr"] for group in optimiser.param_groups] + scheduler.get_last_lr()

        return scheduler, step

    (scheduler, step), (peer, peer_step) = scheduled(wg), scheduled(torch)
    step = wg.jit(step) if jitted else step
    assert scheduler.get_last_lr() == peer.get_last_lr()
    for metric in METRICS:
        np.testing.assert_allclose(step(metric), peer_step(metric), rtol=1e-12, atol=1e-16)
    if jitted:
        assert_is_one_program(step)
    assert scheduler.state_dict().keys() <= peer.state_dict().keys()


@both_ways
@pytest.mark.parametrize(
    ("name", "count", "options"),
    [
        *[("clip_grad_norm_", 3, {"norm_type": order}) for order in (2, 1.0, 3.5, "inf")],
        ("clip_grad_value_", 2, {}),
    ],
)
def test_clipping(name, count, options, jitted):
    ours, theirs = parameters(wg, count), parameters(torch, count)

    def clip(grads, bound):
        set_grads(wg, ours, grads)
        return getattr(wg.optim, name)(ours, bound, **options)

    clip = wg.jit(clip) if jitted else clip
    for seed, bound in enumerate([0.5, 100.0, 1.5, 0.0]):
        set_grads(torch, theirs, draw(seed))
        norm, expected = (
            clip(draw(seed), bound),
            getattr(torch.nn.utils, name)(theirs, bound, **options),
        )
        assert_close([p.grad for p in ours], [p.grad for p in theirs])
        if expected is not None:
            assert_close([norm], [expected])
    if jitted:
        assert_is_one_program(clip)


@pytest.mark.parametrize("metadata", [None, {"format": "pt"}])
@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "float16"])
def test_weights_go_both_ways(dtype, metadata, tmp_path):
    def network(nn):
        return nn.Sequential(nn.Linear(3, 4), nn.Tanh(), nn.Linear(4, 2))

    ours, theirs, path = network(wg.nn), network(torch.nn), tmp_path / "weights.safetensors"
    safetensors_torch.save_file(theirs.to(getattr(torch, dtype)).state_dict(), path, metadata)
    ours.load_state_dict(wg.load(path))
    x = draw(0)[0].T.copy()
    assert_close([ours(wg.tensor(x))], [theirs.float()(torch.tensor(x))])

    wg.save(ours.state_dict(), path)
    fresh = network(torch.nn)
    fresh.load_state_dict(safetensors_torch.load_file(path))
    assert all(map(torch.equal, fresh.parameters(), theirs.parameters()))


def test_a_pickle_of_torchs_is_refused(tmp_path):
    for is_zip in (True, False):
        torch.save({"w": torch.ones(2)}, tmp_path / "w.pt", _use_new_zipfile_serialization=is_zip)
        with pytest.raises(ValueError, match=r"w\.pt.*torch\.save"):
            wg.load(tmp_path / "w.pt")
