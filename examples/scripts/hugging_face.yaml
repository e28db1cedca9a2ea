workload: [python, hugging_face.py, "{args}", "--seed={seed}"]
config: {output_dir: out, eval_strategy: epoch, logging_steps: 10, save_strategy: "no"}
grid: {learning_rate: [3e-3, 1e-5]}
primary: [eval_accuracy, eval_loss]
metrics: {eval_accuracy: max, eval_loss: min}
