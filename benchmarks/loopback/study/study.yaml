name: walk
description: Two stages of a random walk, in which any lost or repeated step changes the result
stages:
  - {name: pretrain, workload: "train.py:pretrain", uses: [steps, drift]}
  - {name: finetune, workload: "train.py:finetune", uses: [steps], each: {task: [a, b]}}
config: {steps: 12}
grid: {drift: [0.1, 0.2]}
seeds: 2
inputs: [start.txt]
metrics: {loss: min}
resources: {cpus: 1, gpus: 1}
