description: An integrator for elementary functions. Set config.data.textbook to score a table that it never sees
workload: integration
seeds: 1
config:
  data: {corpus: elementary, sympy: {items: 200}}
  encoding: digits
  model: {layers: 4, width: 384, ff: 1536, heads: 6, dropout: 0, positions: landmarks}
  optim: {lr: 1e-3, betas: [0.9, 0.98], schedule: cosine, warmup: 500, clip: 1, weight_decay: 0.1, decoupled: true}
  train: {steps: 20000, batch: 512, eval_every: 2000}
  decode: {beams: [1, 10], solve: [10, 30], constrained: true, train_items: 500}
variants:
  terms: {targets: terms}
  answers: {targets: answers}
primary: ["*/solved@30", "*/accuracy@10", "*/accuracy@1"]
