"""XGBoost on scikit-learn's diabetes data, with its own log of each round."""

import argparse

import xgboost
from sklearn.datasets import load_diabetes

parser = argparse.ArgumentParser()
parser.add_argument("--max_depth", type=int, default=6)
parser.add_argument("--seed", type=int, default=0)
features, targets = load_diabetes(return_X_y=True)
train, valid = xgboost.DMatrix(features[:330], targets[:330]), xgboost.DMatrix(features[330:], targets[330:])
settings = vars(parser.parse_args()) | {"eta": 0.1, "subsample": 0.7}
xgboost.train(settings, train, 40, evals=[(train, "train"), (valid, "valid")])
