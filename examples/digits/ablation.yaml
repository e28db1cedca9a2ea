name: digits
workload: train.py:train
config: {width: 64, batch_norm: true, activation: true, dropout: 0.2, momentum: 0.9, lr: 0.02, epochs: 18}
seeds: {min: 2, max: 20}
leave_one_out:
  batch-norm: {batch_norm: false}
  activation: {activation: false}
  dropout: {dropout: 0}
  momentum: {momentum: 0}
metrics: {loss: min, accuracy: max}
