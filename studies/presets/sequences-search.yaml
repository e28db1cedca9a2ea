description: Tune the sequence model's optimiser and size, stopping poor trials early.
workload: sequences
seeds: 2
config:
  model: {pre_norm: true, term_head: per_term, sequence_head: pooled, head_cap: 512}
  tasks: [unmasking, classification, complexity, nspp]
  loss_weights: {complexity: 0.005}
  optim: {schedule: cosine, warmup: 300, decoupled: true, clip: 1}
  train: {steps: 27000, eval_every: 1000}
search:
  trials: 64
  objective: {valid/loss: min}
  early_stopping: {after: 3000}
  space:
    optim.lr: {low: 3e-5, high: 1e-2, log: true}
    optim.weight_decay: {low: 1e-4, high: 0.3, log: true}
    model.dropout: [0, 0.1]
    model.layers: [2, 4, 6]
    model.ff: [384, 1000, 2000]
primary: [valid/loss]
