"""Answers each question in the CSV file named by the first argument. Put your own system in `solve`."""

import csv
import sys
from pathlib import Path


def solve(question: str) -> str:
    left, sign, right = question.split()
    return str(int(left) + int(right) if sign == "plus" else int(left) * int(right))


with (
    Path(sys.argv[1]).open(encoding="utf-8-sig", newline="") as questions,  # Spreadsheets add a byte-order mark.
    Path("guesses.csv").open("w", encoding="utf-8", newline="") as guesses,
):
    writer = csv.writer(guesses)
    writer.writerow(["question", "guess"])
    for row in csv.DictReader(questions):
        writer.writerow([row["question"], solve(row["question"])])
