workload: [python, plain.py, "{args}", "--seed={seed}"]
grid: {learning_rate: [0.5, 0.05]}
read: ["step {step}: train loss {train_loss}, val loss {val_loss}"]
metrics: {val_loss: min}
