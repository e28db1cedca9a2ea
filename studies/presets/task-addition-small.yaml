extends: task-addition
description: task-addition with a small model, for two CPU cores.
seeds: 3
config:
  data: {size: 30000}
  model:
    {layers: 2, heads: 2, width: 32, ff: 64, dropout: 0, pre_norm: true,
     term_head: per_term, sequence_head: pooled, head_cap: 64}
  loss_weights: {complexity: 0.005, contrastive_unmasking: 0.02}
  optim: {lr: 5e-3, schedule: cosine, warmup: 20, weight_decay: 0, clip: 1, betas: [0.9, 0.98]}
  train: {steps: 650, batch: 32, eval_every: 130, log_every: 20}
  finetune:
    optim: {lr: 3e-3, schedule: cosine, warmup: 10, weight_decay: 0, clip: 1, betas: [0.9, 0.98]}
    train: {steps: 140, batch: 16, eval_every: 70, log_every: 20}
  evaluation: {items: 500, loss_items: 60, pool: 500}
