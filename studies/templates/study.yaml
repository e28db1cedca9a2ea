# yaml-language-server: $schema=study.schema.json
workload: train.py:train
config:
  lr: 0.05
  steps: 300
  parts: [bias, momentum, scaling]
seeds: 5
leave_one_out: parts
metrics: {loss: min}
