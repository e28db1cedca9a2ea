description: Search a tiny integrator's optimiser and positions, and stop weak trials early, on a CPU
workload: integration
seeds: 2
config:
  data: {train: 6000, valid: 200, test: 200, sympy: {items: 0}}
  encoding: digits
  model: {layers: 1, width: 32, ff: 64, dropout: 0}
  optim: {betas: [0.9, 0.98], schedule: cosine, warmup: 20, clip: 1, decoupled: true}
  train: {steps: 540, batch: 32, eval_every: 45}
  decode: {beams: [1], train_items: 0}
search:
  trials: 27
  objective: {valid/loss: min}
  early_stopping: {after: 45, reduction: 4}
  space:
    optim.lr: {low: 3e-4, high: 1e-1, log: true}
    optim.weight_decay: {low: 1e-3, high: 1.0, log: true}
    model.heads: [1, 2, 4]
    model.positions: [sinusoids, landmarks]
primary: [valid/loss, valid/accuracy@1, test/accuracy@1]
