description: The sequence paper's Figure 1. One long pre-training, fine-tuned on all eight tasks.
workload: sequences
seeds: 3
config:
  model: {layers: 4, heads: 4, ff: 2000}
  tasks: [unmasking, classification, complexity, nspp]
  train: {steps: 300000}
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
    train: {steps: 75000}
primary:
  - test/unmasking/sign_accuracy
  - test/unmasking/log_mae
  - test/unmasking/norm_mae
  - test/contrastive_unmasking/top1_rmse
  - test/contrastive_unmasking/top3_rmse
  - test/contrastive_unmasking/top5_rmse
  - test/classification/macro_f1
  - test/classification/micro_f1
  - test/complexity/leaves_mse
  - test/complexity/depth_mse
  - test/nspp/accuracy
  - test/continuation/log_mse
  - test/contrastive_continuation/top1_rmse_5
  - test/contrastive_continuation/top3_rmse_5
  - test/contrastive_continuation/top5_rmse_5
  - test/similarity/top1_accuracy
  - test/similarity/top3_accuracy
  - test/similarity/top5_accuracy
# Belcak and Wattenhofer measured these on FACT's corpus, which is not this one.
published:
  paper:
    test/unmasking/sign_accuracy: 0.9992
    test/unmasking/log_mae: 0.0294
    test/unmasking/norm_mae: 0.0197
    test/contrastive_unmasking/top1_rmse: 0.7470
    test/contrastive_unmasking/top3_rmse: 0.3276
    test/contrastive_unmasking/top5_rmse: 0.1748
    test/classification/macro_f1: 0.6205
    test/classification/micro_f1: 0.5624
    test/complexity/leaves_mse: 2.1820
    test/complexity/depth_mse: 4.6990
    test/nspp/accuracy: 0.9922
    test/continuation/log_mse: 0.0075
    test/contrastive_continuation/top1_rmse_5: 0.4960
    test/contrastive_continuation/top3_rmse_5: 0.1495
    test/contrastive_continuation/top5_rmse_5: 0.0678
    test/similarity/top1_accuracy: 0.0875
    test/similarity/top3_accuracy: 0.1917
    test/similarity/top5_accuracy: 0.2333
  FACT's best:
    test/contrastive_unmasking/top1_rmse: 3.355
    test/contrastive_unmasking/top3_rmse: 2.69
    test/contrastive_unmasking/top5_rmse: 2.44
    test/classification/macro_f1: 0.5665
    test/nspp/accuracy: 0.984
    test/continuation/log_mse: 0.395
    test/contrastive_continuation/top1_rmse_5: 0.847
    test/contrastive_continuation/top3_rmse_5: 0.383
    test/contrastive_continuation/top5_rmse_5: 0.267
    test/similarity/top1_accuracy: 0.15
    test/similarity/top3_accuracy: 0.39
    test/similarity/top5_accuracy: 0.60
