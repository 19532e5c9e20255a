"""Fits a ridge classifier, behind an approximate kernel if it has landmarks. It has one bug: see docs/project.md."""

import json
from pathlib import Path

import hydra
import numpy as np
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import RidgeClassifier
from sklearn.pipeline import make_pipeline


def load(path):
    table = np.genfromtxt(path, delimiter=",", names=True)
    pixels = [name for name in table.dtype.names if name != "digit"]
    return np.column_stack([table[name] for name in pixels]) / 16, table["digit"]


@hydra.main(config_path="conf", config_name="config", version_base=None)
def main(config):
    images, digits = load(config.train)
    drawn = np.random.default_rng(config.seed).permutation(len(digits))[: config.examples]
    kernel = Nystroem(gamma=config.kernel.gamma, n_components=config.kernel.landmarks, random_state=config.seed)
    model = make_pipeline(kernel if config.kernel.landmarks else "passthrough", RidgeClassifier(alpha=0.1))
    model.fit(images[drawn], digits[drawn])
    Path("metrics.json").write_text(json.dumps({"eval/accuracy": model.score(*load(config.eval))}))


if __name__ == "__main__":
    main()
