"""Trains a logistic classifier on made-up points, and writes its held-out accuracy to metrics.json.

The seed fixes the points, the first weights and the batches, so two runs with one seed differ only in the optimiser.
"""

import argparse
import json
import math
import random
from collections.abc import Callable
from pathlib import Path

SCALES = (3, 1, 0.3, 0.1, 0.03, 0.03)  # Every feature matters equally, but their units differ a hundredfold.
STEPS, BATCH, LEARNING_RATE = 300, 16, 0.1

Vector = list[float]
Point = tuple[Vector, bool]
Optimiser = Callable[[Vector, int], Vector]  # From the gradient and the step's number to the direction of descent.


def sgd() -> Optimiser:
    return lambda gradient, _step: gradient


def adam() -> Optimiser:
    first, second = [0.0] * len(SCALES), [0.0] * len(SCALES)

    def direction(gradient: Vector, step: int) -> Vector:
        first[:] = [0.9 * m + 0.1 * g for m, g in zip(first, gradient, strict=True)]
        second[:] = [0.999 * v + 0.001 * g * g for v, g in zip(second, gradient, strict=True)]
        moments = zip(first, second, strict=True)
        return [m / (1 - 0.9**step) / (math.sqrt(v / (1 - 0.999**step)) + 1e-8) for m, v in moments]

    return direction


OPTIMISERS = {"sgd": sgd, "adam": adam}


def draw_point(generator: random.Random) -> Point:
    causes = [generator.gauss(0, 1) for _ in SCALES]
    return [cause * scale for cause, scale in zip(causes, SCALES, strict=True)], sum(causes) > generator.gauss(0, 0.5)


def predict(weights: Vector, features: Vector) -> float:
    return (1 + math.tanh(sum(w * x for w, x in zip(weights, features, strict=True)) / 2)) / 2


def train(optimiser: Optimiser, points: list[Point], generator: random.Random) -> Vector:
    weights = [generator.gauss(0, 0.1) for _ in SCALES]
    for step in range(1, STEPS + 1):
        errors = [(predict(weights, x) - label, x) for x, label in generator.sample(points, BATCH)]
        gradient = [sum(error * x[i] for error, x in errors) / BATCH for i in range(len(SCALES))]
        weights = [w - LEARNING_RATE * d for w, d in zip(weights, optimiser(gradient, step), strict=True)]
    return weights


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--optimiser", choices=OPTIMISERS, required=True)
    parser.add_argument("--seed", type=int, required=True)
    options = parser.parse_args()

    generator = random.Random(options.seed)
    training, held_out = ([draw_point(generator) for _ in range(1000)] for _ in range(2))
    weights = train(OPTIMISERS[options.optimiser](), training, generator)
    accuracy = sum((predict(weights, x) > 0.5) == label for x, label in held_out) / len(held_out)
    Path("metrics.json").write_text(json.dumps({"accuracy": accuracy, "weight_norm": math.hypot(*weights)}))


if __name__ == "__main__":
    main()
