name: hydra-lightning
workload: [python, train.py, "model={model}", "optimizer={optimizer}", "seed={seed}"]
grid: {model: [mlp, cnn], optimizer: [adam, sgd]}
metrics: {accuracy: max, loss: min}
