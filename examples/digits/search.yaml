name: digits-search
workload: train.py:train
config: {batch_norm: true, activation: true, momentum: 0.9, epochs: 18}
seeds: 2
search:
  trials: 18
  objective: {loss: min}
  space:
    lr: {low: 1e-3, high: 0.3, log: true}
    width: [16, 64, 256]
    dropout: {low: 0.0, high: 0.5}
  early_stopping: {after: 2}
metrics: {accuracy: max}
