extends: integrator-best
description: The most accurate integrator that a CPU trains in minutes
seeds: 2
config:
  data: {sympy: {items: 500}}
  model: {layers: 2, width: 64, ff: 128, dropout: 0}
  optim: {lr: 6e-3, weight_decay: 0.05}
  train: {steps: 8000, batch: 64}
