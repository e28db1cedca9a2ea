description: Table II of the integration paper, with its model and training, for three ways to write numbers
workload: integration
seeds: 3
config:
  decode: {solve: [3]}
variants:
  token: {encoding: token}
  # bf16 has three digits, and a regressed coefficient needs four.
  value: {encoding: value, train.precision: float32}
  digits: {encoding: digits}
primary: [valid/accuracy@1, valid/accuracy@3, train/accuracy@1, train/accuracy@3]
published:
  paper's base model: {train/accuracy@1: 0.53, valid/accuracy@1: 0.52}
  paper's digit encoding: {train/accuracy@1: 0.70, valid/accuracy@1: 0.64, train/top1@3: 0.72, valid/top1@3: 0.67}
