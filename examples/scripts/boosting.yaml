workload: [python, boosting.py, "{args}", "--seed={seed}"]
grid: {max_depth: [2, 8]}
read: ["[{step}] train-rmse:{train_rmse} valid-rmse:{valid_rmse}"]
metrics: {valid_rmse: min}
