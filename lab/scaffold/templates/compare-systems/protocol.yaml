id: compare-systems
title: Two candidates against a baseline
hypothesis: A candidate is right on more such questions than the baseline is.
budget: {minutes: 10}

inputs:
  program: {code: answer.py}
  questions: {data: questions.csv, hide: [answer]}

phases:
  evaluate:
    for_each: {system: [baseline, careful, hasty], seed: [1, 2, 3, 4, 5]}
    steps:
      # The program only answers, and the lab marks. The logs of lm_eval and Inspect AI are marked already: declare
      # `tables: {samples: "out/**/samples_*.jsonl"}` or `"logs/*.eval"`, and compare their scores.
      answer: {use: command, run: [python3, $program, $system, $seed, $questions], tables: [guesses.csv]}
      mark: {use: score, predictions: $answer.guesses.guess, truth: $questions.answer, id: id, metric: exact_match}

  compare:
    needs: [evaluate]
    for_each: {candidate: [careful, hasty]}
    steps:
      gain:
        use: contrast
        x: $evaluate/mark.rows.score
        between: system
        levels: [$candidate, baseline]
        cluster: [id, seed]  # Both the questions and the seeds could have been others.
    gate:
      cells: each  # A verdict for each candidate, under one correction.
      checks:
        # For "as good, to within three points": {metric: gain.difference, within: 0.03}
        - {metric: gain.difference.low, above: 0}
