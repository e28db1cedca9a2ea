extends: task-ablation
description: task-ablation with a small model, for two CPU cores.
seeds: {min: 3, max: 6}
config:
  data: {size: 100000}
  model:
    {layers: 2, heads: 2, width: 32, ff: 64, dropout: 0, pre_norm: true,
     features: [neighbours, differences, repeats], term_head: residual, sequence_head: pooled, head_cap: 64,
     exact: true, ratios: true, lookup: per_term}
  loss_weights: {complexity: 0.005}
  optim: {lr: 5e-3, schedule: cosine, warmup: 20, weight_decay: 0, clip: 1, betas: [0.9, 0.98]}
  train: {steps: 2000, batch: 24, eval_every: 400, log_every: 50}
  finetune:
    optim: {lr: 3e-3, schedule: cosine, warmup: 10, weight_decay: 0, clip: 1, betas: [0.9, 0.98]}
    train: {steps: 500, batch: 24, eval_every: 250, log_every: 50}
  evaluation: {items: 1000, loss_items: 60, pool: 500}
leave_one_out:
  unmasking: {tasks: [classification, complexity, nspp]}
  classification: {tasks: [unmasking, complexity, nspp]}
  complexity: {tasks: [unmasking, classification, nspp]}
  nspp: {tasks: [unmasking, classification, complexity]}
  # The paper's loss and embedding.
  per-term-lookups: {model.lookup: margin}
