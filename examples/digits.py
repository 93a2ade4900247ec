"""Train a small convolutional network on scikit-learn's handwritten digits, save it and reload it.

The code is what it would be in PyTorch, and `wg.jit` makes each training step one native call.
"""

import argparse

import numpy as np
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from tqdm import trange

import wengert as wg
from wengert import nn


def datasets():
    """Images of 8 by 8 pixels and their labels: three quarters to train on, and the rest."""
    digits = load_digits()
    images, labels = (digits.images[:, None] / 16).astype(np.float32), digits.target
    x, held_x, y, held_y = train_test_split(images, labels, stratify=labels, random_state=0)
    return wg.data.TensorDataset(x, y), wg.data.TensorDataset(held_x, held_y)


def network():
    return nn.Sequential(
        nn.Conv2d(1, 32, 3, padding=1, bias=False),
        nn.BatchNorm2d(32),
        nn.ReLU(),
        nn.MaxPool2d(2),
        nn.Flatten(),
        nn.Dropout(0.25),
        nn.Linear(32 * 4 * 4, 10),
    )


def train(model, dataset, epochs):
    loader = wg.data.DataLoader(dataset, batch_size=32, shuffle=True, drop_last=True)
    optimiser = wg.optim.AdamW(model.parameters(), lr=0.01)
    scheduler = wg.optim.CosineAnnealingLR(optimiser, T_max=epochs)
    criterion = nn.CrossEntropyLoss()

    @wg.jit
    def step(images, labels):
        optimiser.zero_grad()
        loss = criterion(model(images), labels)
        loss.backward()
        optimiser.step()
        return loss.item()

    model.train()
    for _ in (progress := trange(epochs, desc="Training", unit="epoch")):
        losses = [step(images, labels) for images, labels in loader]
        scheduler.step()
        progress.set_postfix(loss=f"{np.mean(losses):.4f}", refresh=False)


def accuracy(model, dataset):
    images, labels = dataset.tensors
    model.eval()
    with wg.no_grad():
        return (model(images).argmax(dim=1) == labels).double().mean().item()


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--epochs", type=int, default=20)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--weights", default="digits.safetensors", help="where to save them")
    options = parser.parse_args(arguments)
    if options.epochs < 1:
        parser.error("--epochs must be at least 1")

    wg.manual_seed(options.seed)
    model, (training, held_out) = network(), datasets()
    train(model, training, options.epochs)
    print(f"Accuracy on {len(held_out)} held-out images: {accuracy(model, held_out):.1%}")

    wg.save(model.state_dict(), options.weights)
    reloaded = network()
    reloaded.load_state_dict(wg.load(options.weights))
    print(f"After reloading from {options.weights}: {accuracy(reloaded, held_out):.1%}")


if __name__ == "__main__":
    main()
