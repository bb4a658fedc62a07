"""Trains a small classifier straight from a .t7 file. Usage: python train.py fixtures/train.t7"""

import sys

import numpy as np
import torch
from torch.utils.data import DataLoader

import t7fast


def prepare(sample: tuple[np.ndarray, np.int64]) -> tuple[np.ndarray, np.int64]:
    image, label = sample
    return image.astype(np.float32) / 255, label - 1  # Torch7's labels count from 1.


def main(path: str) -> None:
    torch.manual_seed(0)
    dataset = t7fast.Dataset(path, "train/data", "train/labels", transform=prepare)
    loader = DataLoader(dataset, batch_size=32, shuffle=True, num_workers=2, persistent_workers=True)
    model = torch.nn.Sequential(
        torch.nn.Conv2d(1, 16, 3),
        torch.nn.ReLU(),
        torch.nn.AdaptiveMaxPool2d(1),
        torch.nn.Flatten(),
        torch.nn.Linear(16, 3),
    )
    optimizer = torch.optim.Adam(model.parameters(), lr=0.02)
    for epoch in range(5):
        total = 0.0
        for images, labels in loader:
            loss = torch.nn.functional.cross_entropy(model(images), labels)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            total += loss.item()
        print(f"epoch {epoch}: loss {total / len(loader):.3f}")


if __name__ == "__main__":
    main(sys.argv[1])
