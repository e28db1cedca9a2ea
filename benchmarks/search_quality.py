"""Our search against plain Optuna's TPE on standard test functions, at equal budgets.

python -m benchmarks.search_quality [--repeats 20] [--trials 50]
"""

import argparse
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import optuna
from scipy import stats

from studies.search.sampling import suggest
from studies.spec.model import SearchSpec
from studies.store.manifest import Trial

HARTMANN_WEIGHTS = np.array([1.0, 1.2, 3.0, 3.2])
HARTMANN_SCALES = np.array(
    [
        [10, 3, 17, 3.5, 1.7, 8],
        [0.05, 10, 17, 0.1, 8, 14],
        [3, 3.5, 1.7, 10, 17, 8],
        [17, 8, 0.05, 10, 0.1, 14],
    ]
)
HARTMANN_CENTRES = 1e-4 * np.array(
    [
        [1312, 1696, 5569, 124, 8283, 5886],
        [2329, 4135, 8307, 3736, 1004, 9991],
        [2348, 1451, 3522, 2883, 3047, 6650],
        [4047, 8828, 8732, 5743, 1091, 381],
    ]
)


def branin(x: Sequence[float]) -> float:
    valley = x[1] - 5.1 / (4 * math.pi**2) * x[0] ** 2 + 5 / math.pi * x[0] - 6
    return valley**2 + 10 * (1 - 1 / (8 * math.pi)) * math.cos(x[0]) + 10


def hartmann(x: Sequence[float]) -> float:
    return float(
        -HARTMANN_WEIGHTS @ np.exp(-(HARTMANN_SCALES * (np.array(x) - HARTMANN_CENTRES) ** 2).sum(1))
    )


class Problem(NamedTuple):
    function: Callable[[Sequence[float]], float]
    bounds: list[tuple[float, float]]
    optimum: float


PROBLEMS = {
    "Branin": Problem(branin, [(-5.0, 10.0), (0.0, 15.0)], 0.397887),
    "Hartmann-6": Problem(hartmann, [(0.0, 1.0)] * 6, -3.32237),
}


def ours(problem: Problem, budget: int, seed: int) -> float:
    space = {f"x{axis}": {"low": low, "high": high} for axis, (low, high) in enumerate(problem.bounds)}
    spec = SearchSpec.model_validate(
        {"trials": budget, "objective": {"y": "min"}, "space": space, "seed": seed}
    )
    trials: list[Trial] = []
    values = []
    for _ in range(budget):
        trial = suggest(spec, "best", {}, trials)
        values.append(problem.function(list(trial.params.values())))
        trials.append(trial.model_copy(update={"state": "done", "values": values[-1:]}))
    return min(values)


def plain(problem: Problem, budget: int, seed: int) -> float:
    def objective(trial: optuna.Trial) -> float:
        return problem.function(
            [trial.suggest_float(f"x{n}", *ends) for n, ends in enumerate(problem.bounds)]
        )

    study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=seed))
    study.optimize(objective, n_trials=budget)
    return study.best_value


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=20)
    parser.add_argument("--trials", type=int, default=50)
    parser.add_argument("--first-seed", type=int, default=0)
    options = parser.parse_args()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    seeds = range(options.first_seed, options.first_seed + options.repeats)
    print(f"Distance of the best value from the optimum after {options.trials} trials; mean ± standard error")
    for name, problem in PROBLEMS.items():
        gaps = [
            [way(problem, options.trials, seed) - problem.optimum for seed in seeds] for way in (ours, plain)
        ]
        cells = [f"{np.mean(gap):.3f} ± {stats.sem(gap):.3f} (median {np.median(gap):.3f})" for gap in gaps]
        worse = stats.mannwhitneyu(*gaps, alternative="greater").pvalue
        print(f"{name}: Ablata {cells[0]}, Optuna {cells[1]}; p that ours is worse {worse:.2f}", flush=True)


if __name__ == "__main__":
    main()
