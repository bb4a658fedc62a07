"""Loads a dataset and shows its first sample. Usage: python demo.py fixtures/train.t7"""

import sys

import t7fast

data = t7fast.load(sys.argv[1])
images, labels = data["train"]["data"], data["train"]["labels"]
print(f"\n{len(images)} training images of shape {images.shape[1:]} and dtype {images.dtype}")
print(f"The first is {data['classes'][labels[0] - 1]}:")  # Torch7's labels count from 1.
for row in images[0, 0]:
    print("".join("##" if pixel > 127 else ". " for pixel in row))
