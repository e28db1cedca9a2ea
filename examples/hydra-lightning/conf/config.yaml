defaults:
  - model: mlp
  - optimizer: adam
  - _self_

seed: 0
epochs: 5
batch: 64
