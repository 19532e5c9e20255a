id: adam-against-sgd
title: Adam against SGD on badly scaled features
hypothesis: After 300 steps on badly scaled features, Adam's held-out accuracy is higher than plain SGD's.
budget: {minutes: 10}

inputs:
  script: {code: train.py}

phases:
  train:
    # One cell for each combination. Keep the name `seed`, and pass it as $seed: that is how the lab knows a seed.
    for_each: {optimiser: [adam, sgd], seed: [1, 2, 3, 4, 5]}
    steps:
      fit:
        use: command
        run: [python3, $script, --optimiser, $optimiser, --seed, $seed]
        metrics: [accuracy, weight_norm]

  compare:
    needs: [train]
    steps:
      # Adam minus SGD, seed by seed, with a t interval.
      gain: {use: contrast, x: $train/fit.metrics.accuracy, between: optimiser, levels: [adam, sgd], pair: seed}
      # What else differs between the two?
      others:
        use: confounds
        x: $train/fit.metrics.accuracy
        between: optimiser
        levels: [adam, sgd]
        pair: seed
        covariates: [weight_norm]
        resamples: 0  # A bootstrap needs 20 seeds.
    gate:
      checks:
        - {metric: gain.difference.low, above: 0}
