"""Whole steps of training: jitted, mixed with eager ones, and resumed from a file."""

import numpy as np
import pytest

import wengert as wg

pytestmark = pytest.mark.filterwarnings("error::wengert.RetraceWarning")

X = np.random.default_rng(0).normal(size=(6, 3))
Y = np.sin(X[:, :2])


class Run:
    def __init__(self, seed=0):
        wg.manual_seed(seed)
        layers = wg.nn.Linear(3, 4), wg.nn.Tanh(), wg.nn.Linear(4, 2)
        self.model = wg.nn.Sequential(*layers).double()
        self.optimiser = wg.optim.AdamW(self.model.parameters(), 0.05)
        self.scheduler = wg.optim.CosineAnnealingLR(self.optimiser, 8)

    def step(self, x=X, y=Y):
        self.optimiser.zero_grad()
        loss = ((self.model(wg.tensor(x)) - y) ** 2).mean()
        loss.backward()
        wg.nn.utils.clip_grad_norm_(self.model.parameters(), 0.4)
        self.optimiser.step()
        self.scheduler.step()
        return loss

    def state(self):
        return {name: part.state_dict() for name, part in vars(self).items()}

    def load(self, state):
        for name, part in vars(self).items():
            part.load_state_dict(state[name])

    def weights(self):
        return [p.tolist() for p in self.model.parameters()]


def test_a_jitted_step_is_one_program_and_mixes_with_eager_ones():
    eager, mixed = Run(), Run()
    jitted = wg.jit(mixed.step)
    for k in range(24):
        if k == 10:
            for run in (eager, mixed):
                run.optimiser.param_groups[0]["lr"] = 0.02
        if k == 15:
            mixed.load(eager.state())
        loss = mixed.step() if k % 5 == 3 else jitted()
        assert loss.item() == pytest.approx(eager.step().item(), rel=1e-10)
    assert "Calls into Python:\n  none" in wg.explain(jitted)
    assert "native code. It is the latest of 2 programs" in wg.explain(jitted)


@pytest.mark.parametrize("wrap", [lambda f: f, wg.jit], ids=["eager", "jitted"])
def test_a_resumed_run_is_the_uninterrupted_one(wrap, tmp_path):
    whole, resumed = Run(), Run(seed=1)
    step, resumed_step = wrap(whole.step), wrap(resumed.step)
    for k in range(7):
        if k == 3:
            wg.save(whole.state(), tmp_path / "run")
        step()
    resumed.load(wg.load(tmp_path / "run"))
    for _ in range(4):
        resumed_step()
    assert resumed.weights() == whole.weights()


def test_a_jitted_function_saves_at_each_call(tmp_path):
    p, path = wg.tensor(X), str(tmp_path / "state")

    @wg.jit
    def double(rate):
        wg.save({"p": p.mul_(2).T, "rate": rate}, path)

    for k in (1, 2, 3):
        double(k / 4)
        saved = wg.load(path)
        assert (saved["p"].tolist(), saved["rate"]) == ((2**k * X.T).tolist(), k / 4)
