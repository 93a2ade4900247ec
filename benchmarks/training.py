"""One training step (forward, backward, Adam) in float32, beside PyTorch's on the same model.

Each contender has its own process, and they take turns. They start from the same weights, and
their losses must agree after the first steps.
"""

import multiprocessing
import statistics
import time

import numpy as np
from run import PAUSE, duration, print_row

MODELS = {  # The shape of a batch, and the widths.
    "small MLP": ((32, 64), (64, 64, 10)),
    "MLP": ((128, 784), (784, 256, 256, 10)),
    "LSTM": ((50, 32, 32), (32, 128, 10)),
}
CONTENDERS = ("jit", "eager", "torch")
ROUNDS, SECONDS, COMPARED_STEPS = 9, 0.3, 5


def model_of(nn, shape, widths):
    class Recurrent(nn.Module):
        def __init__(self):
            super().__init__()
            self.lstm, self.head = nn.LSTM(*widths[:2]), nn.Linear(*widths[1:])

        def forward(self, x):
            return self.head(self.lstm(x)[0][-1])

    if len(shape) == 3:
        return Recurrent()
    layers = [part for pair in zip(widths, widths[1:]) for part in (nn.Linear(*pair), nn.ReLU())]
    return nn.Sequential(*layers[:-1])


def serve(pipe, name, shape, widths):
    if name == "torch":
        import torch as library
    else:
        import wengert as library
    rng, model = np.random.default_rng(0), model_of(library.nn, shape, widths)
    weights = {key: rng.uniform(-0.1, 0.1, x.shape) for key, x in model.state_dict().items()}
    model.load_state_dict({key: library.tensor(x.astype("f")) for key, x in weights.items()})
    optimiser, criterion = library.optim.Adam(model.parameters()), library.nn.CrossEntropyLoss()
    batches = [
        (library.tensor(rng.random(shape, "f")), library.tensor(rng.integers(10, size=shape[-2])))
        for _ in range(256)  # Too many to learn by heart, which would make gradients subnormal.
    ]

    def step(x, y):
        optimiser.zero_grad()
        loss = criterion(model(x), y)
        loss.backward()
        optimiser.step()
        return loss

    run = library.jit(step) if name == "jit" else step
    pipe.send([run(*batch).item() for batch in batches[:COMPARED_STEPS]])
    count = 0
    while seconds := pipe.recv():
        start, first = time.perf_counter(), count
        while time.perf_counter() - start < seconds:
            run(*batches[count % len(batches)])
            count += 1
        pipe.send((time.perf_counter() - start) / (count - first))


def measure(shape, widths):
    context, pipes, losses = multiprocessing.get_context("spawn"), {}, {}
    for name in CONTENDERS:
        pipes[name], theirs = context.Pipe()
        context.Process(target=serve, args=(theirs, name, shape, widths), daemon=True).start()
        theirs.close()
        losses[name] = pipes[name].recv()

    def turn(name, seconds):
        time.sleep(PAUSE)
        pipes[name].send(seconds)
        return pipes[name].recv()

    for name in CONTENDERS:
        np.testing.assert_allclose(losses[name], losses["torch"], rtol=1e-4)
        turn(name, 2)  # Eager operations move to native code as they prove hot.
    rounds = [[turn(name, SECONDS) for name in CONTENDERS] for _ in range(ROUNDS)]
    for pipe in pipes.values():
        pipe.send(None)
    return list(map(statistics.median, zip(*rounds)))


def main():
    print("A training step, and its time over PyTorch's:")
    print_row("", "jit", "eager", "torch", "jit/torch", "eager/torch")
    for name, sizes in MODELS.items():
        *ours, torch = times = measure(*sizes)
        print_row(name, *map(duration, times), *(f"{seconds / torch:.2f}" for seconds in ours))


if __name__ == "__main__":
    main()
