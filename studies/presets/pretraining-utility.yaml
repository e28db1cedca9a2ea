description: Does pre-training beat training the same model on each task alone?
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
  pretrained: {}
  alone: {tasks: []}
  # As many steps as pre-training and fine-tuning together.
  alone-equal-steps: {tasks: [], finetune.train.steps: 125000}
primary:
  - test/unmasking/log_mae
  - test/contrastive_unmasking/top1_rmse
  - test/classification/macro_f1
  - test/complexity/leaves_mse
  - test/nspp/accuracy
  - test/continuation/log_mse
  - test/contrastive_continuation/top1_rmse_5
  - test/similarity/top1_accuracy
