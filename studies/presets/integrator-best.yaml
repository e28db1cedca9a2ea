description: Our most accurate integrator on the paper's 18,000 pairs, with fewer parameters than its model
workload: integration
seeds: 3
config:
  encoding: units_first
  model: {layers: 3, width: 128, ff: 512, positions: landmarks}
  optim: {lr: 1.5e-3, betas: [0.9, 0.98], schedule: cosine, warmup: 200, clip: 1, weight_decay: 0.1, decoupled: true}
  train: {steps: 8000, batch: 128, eval_every: 1000}
  decode: {constrained: true}
primary: [test/accuracy@1, test/accuracy@3, valid/accuracy@1, valid/accuracy@3]
published:
  paper's digit encoding: {valid/accuracy@1: 0.64, valid/top1@3: 0.67}
