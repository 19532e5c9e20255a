# Are five seeds enough? lab rehearse protocol.yaml --with rehearsal.yaml
simulate:
  compare:
    columns:
      accuracy:
        mean: 0.8
        sd: 0.02  # From run to run,
        shared: {seed: 0.03}  # and what the two runs of a seed have in common.
        effect: {difference: {optimiser=adam: 0.06}}  # The smallest gain that you would be sorry to miss.
