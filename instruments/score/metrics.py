"""The built-in metrics. Each vets the truth when it is made, and marks a prediction that it cannot use with NaN."""

from abc import ABC, abstractmethod
from typing import ClassVar, Protocol

import numpy as np
import pandas as pd

from instruments import Context
from instruments.data.values import Floats
from instruments.score import probabilities, words
from instruments.score.cells import Cells, Positions
from instruments.score.joining import positions_in

LEAST_PROBABILITY = float(np.finfo(float).eps)  # As in scikit-learn. It gives log loss a worst score.
_AS_DIGIT = {"false": "0", "true": "1"}


class Marker(Protocol):
    wanted: ClassVar[str]  # What a prediction must be.

    def mark(self, predictions: Cells, rows: Positions, context: Context) -> tuple[Floats, float | None]:
        """The scores of the predictions for these rows of the truth, and the worst score there is."""


class BuiltIn(ABC):
    wanted: ClassVar[str] = "a single value"
    worst: float | None = 0

    def __init__(self, truth: Cells) -> None:
        truth.refuse(truth.lacks_text, "is a list or a record", "Give each row a single value, or write a `scorer`.")
        self.truth = truth

    def mark(self, predictions: Cells, rows: Positions, context: Context) -> tuple[Floats, float | None]:
        with np.errstate(over="ignore"):
            return self.scores(predictions, rows) if len(rows) else np.empty(0), self.worst

    @abstractmethod
    def scores(self, predictions: Cells, rows: Positions) -> Floats: ...


class OnClasses(BuiltIn):
    def __init__(self, truth: Cells) -> None:
        super().__init__(truth)
        codes, labels = truth.labels
        self.is_binary = bool(labels.isin(_AS_DIGIT.keys()).all() or labels.isin(_AS_DIGIT.values()).all())
        merged, classes = pd.factorize(self.named(labels))
        self.classes, self.right = pd.Series(classes), merged[codes]

    def named(self, labels: "pd.Series[str]") -> "pd.Series[str]":
        return labels.replace(_AS_DIGIT) if self.is_binary else labels


class Accuracy(OnClasses):
    def scores(self, predictions: Cells, rows: Positions) -> Floats:
        codes, labels = predictions.labels
        is_right = positions_in(self.classes, self.named(labels))[codes] == self.right[rows]
        return np.where(predictions.lacks_text, np.nan, is_right)


class OnProbabilities(OnClasses):
    wanted = "a probability from 0 to 1 where the truth is 0 or 1, or a mapping from classes to ones that sum to 1"

    def forecasts(self, predictions: Cells, rows: Positions) -> tuple[Floats, Floats]:
        """The probability of the right class, and the sum of the squares of the other classes'."""
        given = probabilities.read(predictions, self.named)
        is_right = positions_in(self.classes, given.classes)[given.which] == self.right[rows][given.row]
        right, others = (
            np.where(given.usable, np.bincount(given.row, weights, len(rows)), np.nan)
            for weights in (given.probability * is_right, given.probability**2 * ~is_right)
        )
        if self.is_binary:
            plain = (predictions.numbers >= 0) & (predictions.numbers <= 1)
            of_one, is_one = predictions.numbers[plain], (self.classes == "1").to_numpy()[self.right[rows[plain]]]
            right[plain] = np.where(is_one, of_one, 1 - of_one)
            others[plain] = (1 - right[plain]) ** 2
        return right, others


class LogLoss(OnProbabilities):
    worst = -float(np.log(LEAST_PROBABILITY))

    def scores(self, predictions: Cells, rows: Positions) -> Floats:
        right, _ = self.forecasts(predictions, rows)
        losses: Floats = -np.log(right.clip(LEAST_PROBABILITY, 1 - LEAST_PROBABILITY))
        return losses


class Brier(OnProbabilities):
    def __init__(self, truth: Cells) -> None:
        super().__init__(truth)
        self.scale = 1 if len(self.classes) > 2 else 0.5  # The truth sets it, and never how a prediction is spelt.
        self.worst = 2 * self.scale

    def scores(self, predictions: Cells, rows: Positions) -> Floats:
        right, others = self.forecasts(predictions, rows)
        return self.scale * ((1 - right) ** 2 + others)


class ExactMatch(BuiltIn):
    compare = staticmethod(words.are_the_same)

    def __init__(self, truth: Cells) -> None:
        super().__init__(truth)
        truth.refuse(truth.text.str.isspace().to_numpy(), "is blank", "Fill it in, or remove those rows.")

    def scores(self, predictions: Cells, rows: Positions) -> Floats:
        scores = self.compare(*words.split(predictions.text, self.truth.take(rows).text))
        return np.where(predictions.lacks_text, np.nan, scores)


class TokenF1(ExactMatch):
    compare = staticmethod(words.f1)


class AbsoluteError(BuiltIn):
    wanted = "a finite number"
    worst = None

    def __init__(self, truth: Cells) -> None:
        super().__init__(truth)
        truth.refuse(np.isnan(truth.numbers), "is not a finite number", "Mend those rows, or choose another metric.")

    def scores(self, predictions: Cells, rows: Positions) -> Floats:
        errors: Floats = np.abs(predictions.numbers - self.truth.numbers[rows])
        return errors


class SquaredError(AbsoluteError):
    def scores(self, predictions: Cells, rows: Positions) -> Floats:
        return super().scores(predictions, rows) ** 2


METRICS: dict[str, type[BuiltIn]] = {
    "accuracy": Accuracy,
    "exact_match": ExactMatch,
    "token_f1": TokenF1,
    "absolute_error": AbsoluteError,
    "squared_error": SquaredError,
    "log_loss": LogLoss,
    "brier": Brier,
}
