extends: sequences-search
description: sequences-search with a small model, for two CPU cores.
config:
  data: {size: 30000}
  model: {heads: 2, width: 32, head_cap: 64}
  optim: {warmup: 15, betas: [0.9, 0.98]}
  train: {steps: 450, batch: 24, eval_every: 50, log_every: 25}
  evaluation: {items: 300, loss_items: 150}
search:
  trials: 27
  early_stopping: {after: 50}
  space:
    optim.lr: {low: 1e-4, high: 5e-2}
    model.layers: [1, 2]
    model.ff: [32, 64, 128]
