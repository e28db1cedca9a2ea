workload: [python, summary_writer.py, "{args}", "--seed={seed}"]
grid: {batch-norm: [true, false]}
metrics: {val/accuracy: max, train/loss: min}
