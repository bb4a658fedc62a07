"""Trains a small classifier straight from a .t7 file. Usage: python train.py fixtures/train.t7"""

import sys

import torch

from t7fast import Dataset, Field


def main(path: str) -> None:
    torch.manual_seed(0)
    dataset = Dataset(path, Field("train/data", mean=53, std=65), Field("train/labels", from_one=True))
    train, val = dataset.split(0.1, seed=0)
    loader = train.loader(32, shuffle=True, num_workers=2, persistent_workers=True)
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
        with torch.no_grad():
            right = sum((model(images).argmax(1) == labels).sum().item() for images, labels in val.loader(256))
        print(f"epoch {epoch}: validation accuracy {right / len(val):.0%}, loss {total / len(loader):.3f}")


if __name__ == "__main__":
    main(sys.argv[1])
