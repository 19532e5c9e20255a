"""The `score` instrument. Importing it loads neither pandas nor pyarrow."""

from instruments.score.score import Score

__all__ = ["Score"]
