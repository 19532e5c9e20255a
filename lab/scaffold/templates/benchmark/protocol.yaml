id: benchmark
title: The solver answers the benchmark
hypothesis: The solver is right on more than 80% of such questions.
budget: {minutes: 10}

inputs:
  solver: {code: solve.py}
  # The solver gets the file without the hidden column. `rows: [start, stop]` keeps some back for a replication.
  questions: {data: questions.csv, hide: [answer]}

phases:
  test:
    steps:
      solve: {use: command, run: [python3, $solver, $questions], tables: [guesses.csv]}
      # The lab marks every question, and one that the solver skips is wrong. `lab instruments score` lists the metrics.
      mark: {use: score, predictions: $solve.guesses.guess, truth: $questions.answer, id: question, metric: accuracy}
      score: {use: proportion, x: $mark.rows.score}
    gate:
      checks:
        - {metric: score.estimate.low, above: 0.8}
