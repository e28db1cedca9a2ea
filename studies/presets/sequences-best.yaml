description: The best sequence recipe found. Trains on OEIS too, so run `ablata data download` first.
workload: sequences
seeds: 1
config:
  data: {size: 1500000, oeis: stripped.gz, oeis_short: true}
  model:
    layers: 6
    heads: 8
    width: 256
    ff: 1024
    dropout: 0
    pre_norm: true
    positions: learned
    features: [neighbours, differences, repeats, residues]
    term_head: residual
    sequence_head: pooled
    head_cap: 512
    exact: true
    ratios: true
  tasks: [unmasking, continuation, classification, complexity, nspp, similarity]
  shares: {unmasking: 16, continuation: 8, classification: 3, nspp: 3}
  loss_weights: {continuation: 0.5, complexity: 0.001, classification: 0.5, nspp: 0.3, similarity: 0.3}
  sampling:
    oeis_share: 0.8
    oeis_tasks: [unmasking, continuation]
    short_share: 0.15
    augment: 0.6
    variants: 48
    prefixes: 0.1
  optim:
    {lr: 1.5e-3, schedule: cosine, warmup: 300, weight_decay: 0.1, decoupled: true, clip: 1, betas: [0.9, 0.98]}
  train: {steps: 20000, batch: 512, eval_every: 2000}
primary:
  - oeis/unmasking/log_mae
  - oeis/continuation/log_mse
  - oeis/continuation/exact
  - oeis_short/continuation/exact
  - test/classification/macro_f1
  - test/nspp/accuracy
  - test/similarity/top1_accuracy
  - test/similarity/top3_accuracy
  - test/similarity/top5_accuracy
