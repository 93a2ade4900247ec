"""Optimisers, clipping and schedules, against closed forms."""

import copy
import math
import pickle

import numpy as np
import pytest

import wengert as wg
from wengert import optim

START, GRAD = np.array([1.0, -2.0, 3.0]), np.array([0.5, 2.0, -4.0])
SIGN, STEPS = np.sign(GRAD), np.arange(1, 6)


def parameter(values=START, grad=GRAD):
    p = wg.tensor(values, requires_grad=True)
    p.grad = grad
    return p


# Where five steps with a constant gradient lead.
CLOSED_FORMS = [
    (optim.SGD, {}, START - 0.5 * GRAD),
    (optim.SGD, {"maximize": True}, START + 0.5 * GRAD),
    (optim.SGD, {"weight_decay": 2}, (START + GRAD / 2) * 0.8**5 - GRAD / 2),
    (optim.SGD, {"momentum": 0.5}, START - 0.2 * GRAD * sum(1 - 0.5**STEPS)),
    (optim.SGD, {"momentum": 0.5, "dampening": 0.5}, START - 0.5 * GRAD),
    (optim.SGD, {"momentum": 0.5, "nesterov": True}, START - 0.1 * GRAD * sum(2 - 0.5**STEPS)),
    (optim.Adagrad, {"eps": 0}, START - 0.1 * SIGN * sum(STEPS**-0.5)),
    (optim.Adagrad, {"eps": 0, "lr_decay": 1}, START - 0.1 * SIGN * sum(STEPS**-1.5)),
    (optim.RMSprop, {"eps": 0}, START - 0.1 * SIGN * sum((1 - 0.99**STEPS) ** -0.5)),
    (
        optim.RMSprop,
        {"eps": 0, "alpha": 0.5, "centered": True},
        START - 0.1 * SIGN * sum((0.5**STEPS - 0.25**STEPS) ** -0.5),
    ),
    (
        optim.RMSprop,
        {"eps": 0, "alpha": 0, "momentum": 0.5},
        START - 0.2 * SIGN * sum(1 - 0.5**STEPS),
    ),
    (optim.Adam, {"eps": 1}, START - 0.5 * GRAD / (abs(GRAD) + 1)),
    (optim.Adam, {"eps": 0, "amsgrad": True, "maximize": True}, START + 0.5 * SIGN),
    (optim.AdamW, {"eps": 0, "weight_decay": 2}, (START + SIGN / 2) * 0.8**5 - SIGN / 2),
]


@pytest.mark.parametrize(("kind", "options", "expected"), CLOSED_FORMS)
def test_constant_gradient(kind, options, expected):
    real, idle = parameter(), parameter(grad=None)
    paired = parameter(START + 1j * START[::-1], GRAD + 1j * GRAD[::-1])
    optimiser = kind([real, idle, paired], lr=0.1, **options)
    for _ in STEPS:
        optimiser.step()
    np.testing.assert_allclose(real.numpy(), expected, rtol=1e-12)
    np.testing.assert_allclose(paired.numpy(), expected + 1j * expected[::-1], rtol=1e-12)
    np.testing.assert_array_equal(idle.numpy(), START)
    np.testing.assert_array_equal(real.grad.numpy(), GRAD)


def test_amsgrad_keeps_the_largest_square():
    p = parameter([0.0], [4.0])
    optimiser = optim.Adam([p], 1, betas=(0, 0), eps=0, amsgrad=True)
    optimiser.step()
    p.grad = [1.0]
    optimiser.step()
    assert p.item() == -1.25


@pytest.mark.parametrize("dtype", [np.float16, np.float32])
@pytest.mark.parametrize("lr", [0.5, np.float64(0.5), wg.tensor(0.5)], ids=type)
def test_a_wide_rate_keeps_the_dtype(dtype, lr):
    p = parameter(START.astype(dtype))
    optimiser = optim.Adam([p], lr)
    optimiser.param_groups[0]["lr"] = lr
    optimiser.step()
    assert p.dtype == dtype
    np.testing.assert_allclose(p.numpy(), START - 0.5 * SIGN, rtol=20 * np.finfo(dtype).eps)


@pytest.mark.parametrize("wrap", [lambda f: f, wg.jit], ids=["eager", "jitted"])
def test_shared_memory_sees_the_steps_and_the_state_shares_none(wrap):
    table = np.stack([START, START], 1)
    column = wg.from_numpy(table)[:, 1].requires_grad_()
    column.grad = GRAD
    grad, step = column.grad.numpy(), wrap(optim.SGD([column], 1, momentum=0.5).step)
    step()
    grad[:] = 0
    step()
    np.testing.assert_array_equal(table.T, [START, START - 1.5 * GRAD])


def test_a_step_does_not_spoil_a_pending_backward():
    p = parameter()
    loss = (p**2).sum()
    optim.SGD([p], 1).step()
    p.grad = None
    loss.backward()
    np.testing.assert_array_equal(p.grad.numpy(), 2 * START)


def test_groups_closure_and_zero_grad():
    first, second = parameter(), parameter()
    optimiser = optim.SGD([("first", first)], lr=0.25)
    optimiser.add_param_group({"params": second, "lr": 0.5, "label": "head"})

    def closure():
        optimiser.zero_grad()
        (loss := (first**2 + second**2).sum()).backward()
        return loss

    with wg.no_grad():
        assert optimiser.step(closure).item() == 28
    np.testing.assert_array_equal([first.numpy(), second.numpy()], [START / 2, 0 * START])
    groups = optimiser.state_dict()["param_groups"]
    assert [group["params"] for group in groups] == [[0], [1]]
    assert (groups[0]["param_names"], groups[1]["label"]) == (["first"], "head")
    optimiser.zero_grad(set_to_none=False)
    assert first.grad.tolist() == [0, 0, 0]
    optimiser.zero_grad()
    assert first.grad is None


class Averaging(optim.Optimizer):
    """Written as for PyTorch."""

    def __init__(self, params, lr):
        super().__init__(params, {"lr": lr})

    @wg.no_grad()
    def step(self):
        for group in self.param_groups:
            for p in group["params"]:
                state = self.state[p]
                if not state:
                    state.update(count=0, total=np.zeros_like(p))
                state["count"] += 1
                state["total"].add_(p.grad)
                p.add_(state["total"], alpha=-group["lr"] / state["count"])


@pytest.mark.parametrize("wrap", [lambda f: f, wg.jit], ids=["eager", "jitted"])
def test_a_subclass(wrap):
    p = parameter()
    first, second = Averaging([p], 0.5), Averaging([p], 9.0)
    wrap(first.step)()
    second.load_state_dict(first.state_dict())
    p.grad = 3 * GRAD
    wrap(second.step)()
    np.testing.assert_allclose(p.numpy(), START - 1.5 * GRAD)
    np.testing.assert_array_equal(first.state[p]["total"].numpy(), GRAD)


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_copy_goes_on_by_itself(clone):
    p = parameter()
    optimiser = optim.SGD([p], 1, momentum=0.5)
    optimiser.step()
    q, copied = clone((p, optimiser))
    copied.step()
    np.testing.assert_array_equal([p.numpy(), q.numpy()], [START - GRAD, START - 2.5 * GRAD])


@pytest.mark.parametrize(
    ("make", "error", "message"),
    [
        (lambda p: optim.SGD(p), TypeError, "put it in a list"),
        (lambda p: optim.SGD({p}), TypeError, "order of a set"),
        (lambda p: optim.SGD(wg.nn.Linear(1, 1)), TypeError, "parameters"),
        (lambda p: optim.SGD([]), ValueError, "empty"),
        (lambda p: optim.SGD([START]), TypeError, "ndarray"),
        (lambda p: optim.SGD([2 * p]), ValueError, "leaf"),
        (lambda p: optim.SGD([{"params": [p]}, {"params": [p]}]), ValueError, "more than once"),
        (lambda p: optim.SGD([{"params": [p], "lr": -1}]), ValueError, "invalid lr"),
        (lambda p: optim.SGD([p], math.nan), ValueError, "invalid lr"),
        (lambda p: optim.SGD([p], "1e-3"), TypeError, "lr must be a real number"),
        (lambda p: optim.SGD([p], nesterov=True), ValueError, "Nesterov"),
        (lambda p: optim.RMSprop([p], alpha=-1), ValueError, "invalid alpha"),
        (lambda p: optim.Adam([p], betas=(0.9, 1)), ValueError, "invalid betas"),
        (lambda p: optim.Adam([p], betas=0.9), ValueError, "pair"),
        (lambda p: optim.Adam([p], momentum=0.9), TypeError, "momentum"),
        (lambda p: optim.AdamW([p], fused=True), NotImplementedError, "fused"),
        (lambda p: optim.Adam([{"params": p, "foreach": True}]), NotImplementedError, "foreach"),
        (lambda p: optim.StepLR([p], 1), TypeError, "not an Optimizer"),
        (lambda p: optim.StepLR(optim.SGD([p]), 0), ValueError, "step_size"),
        (lambda p: optim.StepLR(optim.SGD([p]), 1, last_epoch=3), KeyError, "initial_lr"),
        (lambda p: optim.LinearLR(optim.SGD([p]), 0), ValueError, "start_factor"),
        (lambda p: optim.LambdaLR(optim.SGD([p]), [abs, abs]), ValueError, "one for each group"),
        (lambda p: optim.ReduceLROnPlateau(optim.SGD([p]), "low"), ValueError, "mode"),
        (lambda p: optim.clip_grad_norm_(p, -1), ValueError, "max_norm"),
        (lambda p: optim.clip_grad_value_(parameter([1j], [1j]), 1), TypeError, "complex"),
    ],
)
def test_bad_arguments(make, error, message):
    with pytest.raises(error, match=message):
        make(parameter())


def test_a_parameter_that_outgrows_its_state():
    p = parameter([1.0], [1.0])
    optimiser = optim.Adam([p])
    optimiser.step()
    p.data, p.grad = START, GRAD
    with pytest.raises(ValueError, match="make a new optimiser"):
        optimiser.step()


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda s: s.pop("state"), "missing 'state'"),
        (lambda s: s["state"][1].pop("exp_avg_sq"), r"state\[1\] is missing 'exp_avg_sq'"),
        (lambda s: s["state"][1].update(exp_avg=np.ones(1)), r"\[1\]\['exp_avg'\] has shape \(1,"),
        (lambda s: s["state"][1].update(exp_avg=1j * GRAD), r"'exp_avg'\] holds complex"),
        (lambda s: s["state"][1].update(step=-1), r"\[1\]\['step'\]"),
        (lambda s: s["state"].update({2: {}}), r"state\[2\] belongs to no"),
        (lambda s: s["param_groups"][0].pop("betas"), "missing 'betas'"),
        (lambda s: s["param_groups"][0]["params"].pop(), "has 1 parameters"),
        (lambda s: s["param_groups"].clear(), "has 0 parameter groups"),
    ],
)
def test_a_bad_state_changes_nothing(spoil, message):
    optimiser = optim.Adam([parameter(), parameter()])
    optimiser.step()
    stale = optimiser.state_dict()
    optimiser.step()
    optimiser.param_groups[0]["lr"] = 0.5
    before = repr(optimiser.state_dict())
    spoil(stale)
    with pytest.raises((ValueError, TypeError), match=message):
        optimiser.load_state_dict(stale)
    assert repr(optimiser.state_dict()) == before


@pytest.mark.parametrize(("order", "norm"), [(2, 13), (1, 19), ("inf", 12)])
@pytest.mark.parametrize("bound", [2, 100])
def test_clipping_by_norm(order, norm, bound):
    a, b = parameter(np.ones(2, "f"), [3, -4]), parameter(1j, -12j)
    others = [parameter(grad=None), parameter([], [])]
    assert wg.nn.utils.clip_grad_norm_(iter([a, b, *others]), bound, order).item() == norm
    expected = min(bound / norm, 1) * np.array([3, -4, -12j])
    np.testing.assert_allclose([*a.grad.numpy(), b.grad.item()], expected, rtol=1e-6)
    assert a.grad.dtype == np.float32


def test_clipping_by_value_and_of_nothing_finite():
    p = parameter(grad=[0.5, np.inf, -4])
    with pytest.raises(RuntimeError, match="non-finite"):
        optim.clip_grad_norm_(p, 1, error_if_nonfinite=True)
    wg.nn.utils.clip_grad_value_(p, 1)
    assert p.grad.tolist() == [0.5, 1, -1]
    optim.clip_grad_value_([], 1)
    assert optim.clip_grad_norm_([], 1).item() == 0


class Halving:
    def __init__(self):
        self.factor = 2

    def __call__(self, _):
        self.factor /= 2
        return self.factor


@pytest.mark.parametrize(
    ("make", "rate"),
    [
        (lambda o: optim.StepLR(o, 3), lambda k: 0.1 ** (k // 3)),
        (lambda o: optim.MultiStepLR(o, [7, 2, 7]), lambda k: 0.1 ** ((k >= 2) + 2 * (k >= 7))),
        (lambda o: optim.ExponentialLR(o, 0.5), lambda k: 0.5**k),
        (lambda o: optim.LinearLR(o, 0.2, 1, 8), lambda k: min(0.2 + k / 10, 1)),
        (lambda o: optim.CosineAnnealingLR(o, 3, 0.5), lambda k: 0.75 + np.cos(k * np.pi / 3) / 4),
        (lambda o: optim.LambdaLR(o, lambda k: 1 / (k + 1)), lambda k: 1 / (k + 1)),
        (lambda o: optim.LambdaLR(o, Halving()), lambda k: 0.5**k),
        (lambda o: optim.ReduceLROnPlateau(o, patience=2, cooldown=1), lambda k: 0.1 ** (k // 4)),
    ],
)
def test_a_schedule_that_is_saved_half_way(make, rate, tmp_path):
    scheduler = make(optimiser := optim.SGD([parameter()], 1))
    for k in range(12):
        if k == 5:
            wg.save([optimiser.state_dict(), scheduler.state_dict()], tmp_path / "state")
            scheduler = make(optimiser := optim.SGD([parameter()], 7))
            for owner, state in zip((optimiser, scheduler), wg.load(tmp_path / "state")):
                owner.load_state_dict(state)
        assert scheduler.get_last_lr() == [optimiser.param_groups[0]["lr"]]
        assert scheduler.get_last_lr() == pytest.approx([rate(k)], rel=1e-12)
        scheduler.step(*[1.0] * isinstance(scheduler, optim.ReduceLROnPlateau))


def test_schedules_combine_and_refuse_each_others_state():
    optimiser = optim.SGD([parameter()], 1)
    first, second = optim.ExponentialLR(optimiser, 0.5), optim.StepLR(optimiser, 1, 0.25)
    with pytest.raises(ValueError, match="missing 'step_size'"):
        second.load_state_dict(first.state_dict())
    first.step()
    second.step()
    assert optimiser.param_groups[0]["lr"] == 0.125
