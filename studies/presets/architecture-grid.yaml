description: The sequence paper's Table 5. Heads, layers and feed-forward size, after pre-training.
workload: sequences
seeds: 3
config:
  tasks: [unmasking, classification, complexity, nspp]
  train: {steps: 100000}
grid:
  model.heads: [2, 4, 6]
  model.layers: [2, 4, 6]
  model.ff: [1000, 2000, 4000]
baseline: model.heads=4,model.layers=4,model.ff=2000
primary:
  - test/unmasking/log_mae
  - test/classification/macro_f1
  - test/complexity/leaves_mse
  - test/nspp/accuracy
# Belcak and Wattenhofer measured these on FACT's corpus, which is not this one.
published:
  paper, its chosen size:
    test/unmasking/sign_accuracy: 0.9974
    test/unmasking/log_mae: 0.04672
    test/unmasking/norm_mae: 0.03897
    test/unmasking/log_re: 0.2194
    test/unmasking/norm_re: 0.1782
    test/classification/macro_f1: 0.6073
    test/classification/micro_f1: 0.5665
    test/complexity/leaves_mse: 2.191
    test/complexity/depth_mse: 4.644
    test/nspp/accuracy: 0.9913
