description: Search the integrator's size and optimiser, and stop weak trials early
workload: integration
seeds: 2
config:
  data: {sympy: {items: 0}}
  encoding: digits
  optim: {betas: [0.9, 0.98], schedule: cosine, warmup: 200, clip: 1, decoupled: true}
  train: {steps: 8100, batch: 128, eval_every: 300}
  decode: {train_items: 0}
search:
  trials: 48
  objective: {valid/loss: min}
  early_stopping: {after: 900}
  space:
    optim.lr: {low: 1e-4, high: 1e-2, log: true}
    optim.weight_decay: {low: 0.01, high: 1.0, log: true}
    model.dropout: [0, 0.05, 0.1, 0.2]
    model.layers: [2, 3, 4]
    model.width: [64, 128, 256]
    model.ff: [256, 512, 1024]
    model.positions: [sinusoids, landmarks]
primary: [valid/loss, valid/accuracy@1, test/accuracy@1]
