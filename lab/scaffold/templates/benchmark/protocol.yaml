id: benchmark
title: The solver answers the benchmark
hypothesis: The solver is right on more than 80% of such questions.
budget: {minutes: 10}

inputs:
  solver: {code: solve.py}
  questions: {data: questions.csv}  # `rows: [start, stop]` keeps some back for a replication.

phases:
  test:
    steps:
      # The program writes one row per question, and the lab works out the score and its interval.
      solve: {use: command, run: [python3, $solver, $questions], tables: {answers: answers.csv}}
      score: {use: proportion, x: $solve.answers.right}
    gate:
      checks:
        - {metric: score.estimate.low, above: 0.8}
      guards:
        - {metric: score.rows, at_least: 40}  # A program that skips the hard questions does not pass.
