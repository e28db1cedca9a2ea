"""What is trained: models, data and the training loop. Knows nothing of Ray, studies or the store."""
