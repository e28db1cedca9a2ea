description: A small grid of sequence models, pre-trained on four tasks. Needs no download.
workload: sequences
seeds: 3
config:
  data: {size: 30000}
  model:
    heads: 2
    width: 32
    dropout: 0
    pre_norm: true
    features: [neighbours, differences, repeats]
    term_head: residual
    sequence_head: pooled
    head_cap: 64
  tasks: [unmasking, classification, complexity, nspp]
  # The formula's length is in characters, so its squared error would drown the other losses.
  loss_weights: {complexity: 0.005}
  optim: {lr: 5e-3, schedule: cosine, warmup: 30, weight_decay: 0, clip: 1, betas: [0.9, 0.98]}
  train: {steps: 320, batch: 32, eval_every: 64, log_every: 20}
  evaluation: {items: 600, loss_items: 100}
grid:
  model.layers: [1, 2]
  model.ff: [32, 96]
primary:
  - test/unmasking/log_mae
  - test/classification/macro_f1
  - test/complexity/leaves_mse
  - test/nspp/accuracy
