extends: sequences-best
description: sequences-best with a small model, for two CPU cores. Run `ablata data download` first.
seeds: 2
config:
  data: {size: 100000}
  model: {layers: 2, heads: 4, width: 64, ff: 128, head_cap: 128}
  shares: {unmasking: 10, continuation: 6}
  sampling: {augment: 0, prefixes: 0.15}
  optim: {lr: 4e-3, warmup: 100, weight_decay: 0.01}
  train: {steps: 9000, batch: 48, eval_every: 1500}
  evaluation: {items: 8000, loss_items: 250}
