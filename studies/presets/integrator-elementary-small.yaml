extends: integrator-elementary
description: A small integrator for elementary functions, for a CPU
config:
  data: {train: 100000, valid: 500, test: 500, sympy: {items: 50, seconds: 2}}
  model: {layers: 2, width: 64, ff: 256, heads: 4}
  optim: {lr: 5e-3, warmup: 200}
  train: {steps: 7000, batch: 64, eval_every: 1000}
  decode: {train_items: 100}
