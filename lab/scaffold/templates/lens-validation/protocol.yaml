id: lens-validation
title: The mean continuation lens is a valid ruler on GPT-2
hypothesis: >
  The readout beats every floor within the first quarter of the stack, collapses when the model is broken on purpose,
  and ranks tokens by depth as the patch test does.
budget: {minutes: 30}

# corpus.jsonl is a small model-written sample. Use your own: JSONL or CSV with a `text` column, or a folder of texts.
# Intervals resample documents, so each measured set needs at least 20.
inputs:
  gpt2: {model: openai-community/gpt2}
  calibration: {data: corpus.jsonl, rows: [0, 26]}
  evaluation: {data: corpus.jsonl, rows: [26, 56]}
  frame: {data: corpus.jsonl, rows: [56, 86]}

phases:
  validity:
    for_each: {model: [$gpt2]}
    steps:
      lens: {use: lens, model: $model, flavor: mean, documents: $evaluation, calibration: $calibration, max_tokens: 24}
      onset: {use: onset, readings: $lens.readings}
    gate:
      checks:
        - {metric: onset.fraction, at_most: 0.25}

  autopsy:  # Scheduled now, and run only over cells that fail.
    on_failure_of: validity
    for_each: {flavor: [zero, self]}
    steps:
      lens: {use: lens, model: $model, flavor: $flavor, documents: $evaluation, calibration: $calibration, max_tokens: 24}
      onset: {use: onset, readings: $lens.readings}

  controls:
    needs: [validity]
    for_each: {model: [$gpt2], control: [random_init, shuffled_layers]}
    steps:
      lens: {use: lens, model: $model, flavor: mean, control: $control, documents: $evaluation,
             calibration: $calibration, max_tokens: 24}
      onset: {use: onset, readings: $lens.readings}
    gate:
      checks:
        - {metric: onset.fraction, above: 0.25}

  robustness:  # No gate: a claim must show what another flavor gives, whatever that is.
    needs: [validity]
    for_each: {model: [$gpt2]}
    steps:
      lens: {use: lens, model: $model, flavor: zero, documents: $evaluation, calibration: $calibration, max_tokens: 24}
      onset: {use: onset, readings: $lens.readings}

  correspondence:
    needs: [validity]
    for_each: {model: [$gpt2]}
    steps:
      lens: {use: lens, model: $model, flavor: mean, documents: $frame, calibration: $calibration, max_tokens: 24}
      patch: {use: patch, model: $model, documents: $frame, donors: $calibration, max_tokens: 24}
      agreement: {use: rank_correlation, x: $lens.positions.depth, y: $patch.positions.depth, cluster: document}
    gate:
      checks:
        - {metric: agreement.rho.low, above: 0.5}
    surprises:
      - {metric: agreement.rho, below: 0}
