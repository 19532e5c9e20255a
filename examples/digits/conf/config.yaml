train: ???
eval: ???
seed: 0
examples: 600  # Drawn from the training rows by the seed.
kernel:
  gamma: 0.1
  landmarks: 300  # With none, the classifier sees the pixels.
