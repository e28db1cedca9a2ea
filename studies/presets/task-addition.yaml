description: The sequence paper's Appendix E. Do the other four tasks help in pre-training?
workload: sequences
seeds: {min: 3, max: 10}
config:
  model: {layers: 4, heads: 4, ff: 2000}
  tasks: [unmasking, classification, complexity, nspp]
  train: {steps: 100000}
  finetune:
    tasks:
      - unmasking
      - contrastive_unmasking
      - classification
      - complexity
      - nspp
      - continuation
      - contrastive_continuation
      - similarity
    train: {steps: 25000}
variants:
  four: {}
  with-continuation:
    tasks: [unmasking, classification, complexity, nspp, continuation]
  with-contrastive_unmasking:
    tasks: [unmasking, classification, complexity, nspp, contrastive_unmasking]
  with-contrastive_continuation:
    tasks: [unmasking, classification, complexity, nspp, contrastive_continuation]
  with-similarity:
    tasks: [unmasking, classification, complexity, nspp, similarity]
primary:
  - test/unmasking/log_mae
  - test/contrastive_unmasking/top1_rmse
  - test/classification/macro_f1
  - test/complexity/leaves_mse
  - test/nspp/accuracy
  - test/continuation/log_mse
  - test/contrastive_continuation/top1_rmse_5
  - test/similarity/top1_accuracy
