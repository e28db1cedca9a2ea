"""Seeded random expression trees, for property tests."""

from random import Random

from core.integration.expressions.tree import BINARY, FUNCTIONS


def random_tree(random, depth):
    """Any operator may occur, so many of these trees are undefined or complex."""
    if depth == 0 or random.random() < 0.15:
        return random.choice(["x", "x", "x", "x", 1, 2, 3, -1, -2, 12, 0, "pi", "e"])
    roll = random.random()
    if roll < 0.25:
        return (random.choice([*FUNCTIONS, *["sqrt", "exp", "log"] * 4]), random_tree(random, depth - 1))
    if roll < 0.4:
        exponent = random.choice([2, 3, -1, -2, ("/", 1, 2), ("/", -3, 2), ("/", 1, 3)])
        return ("^", random_tree(random, depth - 1), exponent)
    sign = random.choice([*BINARY, *"+-*/" * 3])
    return (sign, random_tree(random, depth - 1), random_tree(random, depth - 1))


def random_trees(count, depth=4, seed=0):
    random = Random(seed)
    return [random_tree(random, depth) for _ in range(count)]
