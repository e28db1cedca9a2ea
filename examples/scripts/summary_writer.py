"""A network on scikit-learn's digits, with argparse and TensorBoard's `SummaryWriter`."""

import argparse

import torch
from sklearn.datasets import load_digits
from torch import nn
from torch.utils.tensorboard import SummaryWriter

parser = argparse.ArgumentParser()
parser.add_argument("--hidden", type=int, default=64)
parser.add_argument("--steps", type=int, default=100)
parser.add_argument("--batch-norm", action="store_true")
parser.add_argument("--seed", type=int, default=1)
args = parser.parse_args()
print(vars(args))

torch.manual_seed(args.seed)
digits = load_digits()
images, labels = torch.tensor(digits.data / 16).float(), torch.tensor(digits.target)
norm = nn.BatchNorm1d(args.hidden) if args.batch_norm else nn.Identity()
model = nn.Sequential(nn.Linear(64, args.hidden), norm, nn.ReLU(), nn.Linear(args.hidden, 10))
optimizer, writer = torch.optim.Adam(model.parameters()), SummaryWriter()
for step in range(1, args.steps + 1):
    batch = torch.randint(1400, (64,))
    loss = nn.functional.cross_entropy(model.train()(images[batch]), labels[batch])
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    writer.add_scalar("train/loss", loss, step)
    if step % 20 == 0:
        correct = model.eval()(images[1400:]).argmax(1) == labels[1400:]
        writer.add_scalar("val/accuracy", correct.float().mean(), step)
