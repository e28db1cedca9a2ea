description: The sequence paper's Table 1. What does each pre-training task add?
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
leave_one_out: tasks
# One metric for each task.
primary:
  - test/unmasking/log_mae
  - test/contrastive_unmasking/top1_rmse
  - test/classification/macro_f1
  - test/complexity/leaves_mse
  - test/nspp/accuracy
  - test/continuation/log_mse
  - test/contrastive_continuation/top1_rmse_5
  - test/similarity/top1_accuracy
# Belcak and Wattenhofer measured these on FACT's corpus, which is not this one.
published:
  paper, all:
    test/unmasking/sign_accuracy: 0.9954
    test/unmasking/log_mae: 0.0857
    test/unmasking/norm_mae: 0.0560
    test/unmasking/log_re: 0.2470
    test/unmasking/norm_re: 0.2083
    test/contrastive_unmasking/top1_rmse: 1.316
    test/contrastive_unmasking/top3_rmse: 1.138
    test/contrastive_unmasking/top5_rmse: 1.068
    test/classification/macro_f1: 0.6025
    test/classification/micro_f1: 0.5592
    test/complexity/leaves_mse: 2.177
    test/complexity/depth_mse: 4.775
    test/nspp/accuracy: 0.9833
    test/continuation/log_mse: 0.0162
    test/contrastive_continuation/top1_rmse_5: 1.224
    test/contrastive_continuation/top3_rmse_5: 1.0680
    test/contrastive_continuation/top5_rmse_5: 1.0080
    test/similarity/top1_accuracy: 0.0673
    test/similarity/top3_accuracy: 0.1507
    test/similarity/top5_accuracy: 0.2067
  paper, without-unmasking:
    test/unmasking/sign_accuracy: 0.9968
    test/unmasking/log_mae: 0.0586
    test/unmasking/norm_mae: 0.0480
    test/unmasking/log_re: 0.2330
    test/unmasking/norm_re: 0.2070
    test/contrastive_unmasking/top1_rmse: 1.355
    test/contrastive_unmasking/top3_rmse: 1.178
    test/contrastive_unmasking/top5_rmse: 1.111
    test/classification/macro_f1: 0.5969
    test/classification/micro_f1: 0.5621
    test/complexity/leaves_mse: 2.198
    test/complexity/depth_mse: 4.583
    test/nspp/accuracy: 0.9885
    test/continuation/log_mse: 0.0162
    test/contrastive_continuation/top1_rmse_5: 1.066
    test/contrastive_continuation/top3_rmse_5: 0.9165
    test/contrastive_continuation/top5_rmse_5: 0.8670
    test/similarity/top1_accuracy: 0.0640
    test/similarity/top3_accuracy: 0.1387
    test/similarity/top5_accuracy: 0.1907
  paper, without-classification:
    test/unmasking/sign_accuracy: 0.9974
    test/unmasking/log_mae: 0.0601
    test/unmasking/norm_mae: 0.0401
    test/unmasking/log_re: 0.2337
    test/unmasking/norm_re: 0.1904
    test/contrastive_unmasking/top1_rmse: 1.289
    test/contrastive_unmasking/top3_rmse: 1.112
    test/contrastive_unmasking/top5_rmse: 1.051
    test/classification/macro_f1: 0.5972
    test/classification/micro_f1: 0.5618
    test/complexity/leaves_mse: 2.225
    test/complexity/depth_mse: 4.548
    test/nspp/accuracy: 0.9882
    test/continuation/log_mse: 0.0179
    test/contrastive_continuation/top1_rmse_5: 1.099
    test/contrastive_continuation/top3_rmse_5: 0.9432
    test/contrastive_continuation/top5_rmse_5: 0.8923
    test/similarity/top1_accuracy: 0.0657
    test/similarity/top3_accuracy: 0.1473
    test/similarity/top5_accuracy: 0.1997
  paper, without-complexity:
    test/unmasking/sign_accuracy: 0.9978
    test/unmasking/log_mae: 0.0450
    test/unmasking/norm_mae: 0.0383
    test/unmasking/log_re: 0.2280
    test/unmasking/norm_re: 0.1849
    test/contrastive_unmasking/top1_rmse: 1.359
    test/contrastive_unmasking/top3_rmse: 1.169
    test/contrastive_unmasking/top5_rmse: 1.095
    test/classification/macro_f1: 0.6024
    test/classification/micro_f1: 0.5613
    test/complexity/leaves_mse: 2.228
    test/complexity/depth_mse: 4.565
    test/nspp/accuracy: 0.9885
    test/continuation/log_mse: 0.0125
    test/contrastive_continuation/top1_rmse_5: 1.093
    test/contrastive_continuation/top3_rmse_5: 0.9376
    test/contrastive_continuation/top5_rmse_5: 0.8839
    test/similarity/top1_accuracy: 0.0673
    test/similarity/top3_accuracy: 0.1477
    test/similarity/top5_accuracy: 0.1993
  paper, without-nspp:
    test/unmasking/sign_accuracy: 0.9976
    test/unmasking/log_mae: 0.0554
    test/unmasking/norm_mae: 0.0410
    test/unmasking/log_re: 0.2311
    test/unmasking/norm_re: 0.1945
    test/contrastive_unmasking/top1_rmse: 1.313
    test/contrastive_unmasking/top3_rmse: 1.134
    test/contrastive_unmasking/top5_rmse: 1.071
    test/classification/macro_f1: 0.6016
    test/classification/micro_f1: 0.5646
    test/complexity/leaves_mse: 2.208
    test/complexity/depth_mse: 4.611
    test/nspp/accuracy: 0.9863
    test/continuation/log_mse: 0.0166
    test/contrastive_continuation/top1_rmse_5: 1.149
    test/contrastive_continuation/top3_rmse_5: 0.9873
    test/contrastive_continuation/top5_rmse_5: 0.9313
    test/similarity/top1_accuracy: 0.0640
    test/similarity/top3_accuracy: 0.1367
    test/similarity/top5_accuracy: 0.1903
