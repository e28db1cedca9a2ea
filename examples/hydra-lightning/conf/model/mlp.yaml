_target_: models.mlp.MLP
width: 64
