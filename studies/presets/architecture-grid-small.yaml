extends: architecture-grid
description: architecture-grid with a small model, for two CPU cores.
seeds: 3
config:
  data: {size: 30000}
  model:
    {width: 24, dropout: 0, pre_norm: true,
     features: [neighbours, differences, repeats], term_head: residual, sequence_head: pooled, head_cap: 64}
  loss_weights: {complexity: 0.005}
  optim: {lr: 5e-3, schedule: cosine, warmup: 20, weight_decay: 0, clip: 1, betas: [0.9, 0.98]}
  train: {steps: 600, batch: 16, eval_every: 200, log_every: 20}
  evaluation: {items: 600, loss_items: 60, pool: 500}
grid:
  model.ff: [24, 48, 96]
baseline: model.heads=4,model.layers=4,model.ff=48
