_target_: models.cnn.CNN
channels: 16
