extends: sequences-final
description: sequences-final with a small model, for two CPU cores.
seeds: 3
config:
  data: {size: 100000}
  model:
    {layers: 2, heads: 2, width: 32, ff: 64, dropout: 0, pre_norm: true,
     features: [neighbours, differences, repeats], term_head: residual, sequence_head: pooled, head_cap: 64,
     exact: true, ratios: true, lookup: per_term}
  loss_weights: {complexity: 0.005}
  optim: {lr: 5e-3, schedule: cosine, warmup: 20, weight_decay: 0, clip: 1, betas: [0.9, 0.98]}
  train: {steps: 5000, batch: 24, eval_every: 1000, log_every: 50}
  finetune:
    optim: {lr: 3e-3, schedule: cosine, warmup: 10, weight_decay: 0, clip: 1, betas: [0.9, 0.98]}
    train: {steps: 800, batch: 24, eval_every: 250, log_every: 50}
  evaluation: {items: 1000, loss_items: 60, pool: 500}
