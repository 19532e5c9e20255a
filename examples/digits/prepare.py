"""Splits the UCI handwritten digits (E. Alpaydin and C. Kaynak), as scikit-learn ships them, into data/."""

import csv
import random
from pathlib import Path

from sklearn.datasets import load_digits

digits = load_digits()
pixels = digits.feature_names
rows = [
    {"digit": digit, **dict(zip(pixels, map(int, image), strict=True))}
    for image, digit in zip(digits.data, digits.target, strict=True)
]
random.Random(0).shuffle(rows)

Path("data").mkdir(exist_ok=True)
for name, part, columns in (
    ("train", rows[:1000], ["digit", *pixels]),
    ("valid", rows[1000:1300], ["digit", *pixels]),
    ("test", rows[1300:], ["digit", *sorted(pixels, key=lambda name: name[::-1])]),  # As another tool might export it.
):
    with Path("data", f"{name}.csv").open("w", newline="") as file:
        writer = csv.DictWriter(file, columns)
        writer.writeheader()
        writer.writerows(part)
