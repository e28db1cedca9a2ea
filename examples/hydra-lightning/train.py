"""A Hydra app that trains a Lightning module on scikit-learn's digits. It knows nothing of Ablata."""

import json

import hydra
import lightning as L
import torch
from omegaconf import DictConfig
from sklearn.datasets import load_digits
from torch.utils.data import DataLoader, TensorDataset

TRAINING_ITEMS = 1400


@hydra.main(config_path="conf", config_name="config", version_base="1.3")
def main(config: DictConfig) -> None:
    L.seed_everything(config.seed, verbose=False)
    digits = load_digits()
    images, labels = torch.tensor(digits.images / 16).float().unsqueeze(1), torch.tensor(digits.target)
    train = TensorDataset(images[:TRAINING_ITEMS], labels[:TRAINING_ITEMS])
    valid = TensorDataset(images[TRAINING_ITEMS:], labels[TRAINING_ITEMS:])

    model = hydra.utils.instantiate(config.model, optimizer=hydra.utils.instantiate(config.optimizer))
    trainer = L.Trainer(max_epochs=config.epochs, enable_progress_bar=False, enable_model_summary=False)
    trainer.fit(model, DataLoader(train, config.batch, shuffle=True))
    (scores,) = trainer.validate(dataloaders=DataLoader(valid, len(valid)), ckpt_path="best", verbose=False)
    print(json.dumps(scores))


if __name__ == "__main__":
    main()
