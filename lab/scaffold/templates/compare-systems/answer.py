"""Usage: answer.py SYSTEM SEED QUESTIONS. Writes a guess for each question. Put your own systems in `answer`."""

import csv
import random
import sys
from pathlib import Path

SLIPS = {"baseline": 0.35, "careful": 0.1, "hasty": 0.33}  # How often each is one out.


def answer(system: str, question: str, generator: random.Random) -> str:
    left, _, right = question.split()
    return str(int(left) * int(right) + (generator.random() < SLIPS[system]))


system, seed, questions = sys.argv[1:]
generator = random.Random(f"{system} {seed}")
with (
    Path(questions).open(encoding="utf-8-sig", newline="") as given,  # Spreadsheets add a byte-order mark.
    Path("guesses.csv").open("w", encoding="utf-8", newline="") as guesses,
):
    writer = csv.writer(guesses)
    writer.writerow(["id", "guess"])
    writer.writerows([row["id"], answer(system, row["question"], generator)] for row in csv.DictReader(given))
