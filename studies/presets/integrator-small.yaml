extends: integrator
description: Table II with a small model and a faster schedule, for a CPU
config:
  data: {sympy: {items: 500}}
  model: {layers: 2, width: 64, ff: 128, dropout: 0}
  optim: {lr: 6e-3, betas: [0.9, 0.98], schedule: cosine, warmup: 200, clip: 1, weight_decay: 0.05, decoupled: true}
  train: {steps: 2500, batch: 64, eval_every: 500}
  decode: {train_items: 1000}
