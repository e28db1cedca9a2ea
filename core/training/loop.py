"""The one training loop.

The step never waits for the host, and the host waits for the device only to log or to save. The learning
rate, the batch and the random numbers of a step are functions of the seed and the step's number. So a
checkpoint needs only those two to restore the schedule, the place in the data and the random state, and
neither validating nor pausing more often can change a result.
"""

from collections.abc import Callable, Iterator
from pathlib import Path

import torch
from torch import nn

from core.training.checkpoint import (
    TRAINING_STATE,
    load_training_state,
    load_weights,
    save_training_state,
    save_weights,
)
from core.training.curves import Window
from core.training.order import Buckets, DataOrder
from core.training.precision import uses_bf16
from core.training.randomness import derive_seed, seed_everything
from core.training.settings import FAST_PATH, OptimSettings, TrainSettings
from core.training.step import Loss, Step
from core.workload import Metrics, Run, Steps


def fit(
    run: Run,
    model: nn.Module,
    loss: Loss,
    validate: Callable[[], Metrics],
    *,
    examples: int,
    optim: OptimSettings,
    train: TrainSettings,
    buckets: Buckets | None = None,
) -> Steps:
    """Train `model`, which is on the run's device, from the start or from the checkpoint in `run.dir`.

    Use it with `yield from`, once in a run. `validate` is called in evaluation mode, without gradients, and
    its values are logged. Returns the last of them, and leaves the model in evaluation mode and saved.
    """
    device = torch.device(run.device)
    order = DataOrder(examples, train.batch, run.seed, device, buckets)
    state = _State(model, Step(model, loss, optim, train.precision, device), train, device)
    if train.precision == "auto":
        run.uses(precision="bf16" if uses_bf16("auto", device) else "float32")
    if (run.dir / TRAINING_STATE).exists():
        state.load(run.dir)
    model.train()
    state.record_path(run)
    while state.done < train.steps:
        lr = optim.rate(state.done, train.steps, order.steps_per_epoch)
        state.window.add(state.step(*order.at(state.done), lr, derive_seed(run.seed, "step", state.done)))
        state.done += 1
        run.progress(state.done, train.steps)
        validating = state.done % train.eval_every == 0 or state.done == train.steps
        logging = validating or state.done % train.log_every == 0
        if logging or device.type == "cpu":
            yield from _device_catches_up(device)
            state.window.check(state.step.names, state.done)
        if logging:
            means = state.window.take_means(state.step.names)
            run.log(state.done, **{f"train/{name}": mean for name, mean in means.items()})
        if validating:
            state.metrics = state.step.with_room(lambda: _validate(run, model, validate, state.done))
        state.record_path(run)
        if run.wants_checkpoint:
            state.save(run.dir)
            run.checkpoint()
        yield
    if train.steps == 0:
        state.metrics = _validate(run, model, validate, 0)
    state.save(run.dir)
    model.eval()
    seed_everything(derive_seed(run.seed, "trained"), device)
    return state.metrics


class _State:
    """All that changes while a run trains."""

    def __init__(self, model: nn.Module, step: Step, train: TrainSettings, device: torch.device) -> None:
        self.model, self.step = model, step
        self.window = Window(min(train.log_every, train.steps), device)
        self.done = 0
        self.metrics: Metrics = {}
        self._saved_at: int | None = None
        self._recorded: dict[str, str] = {}

    def record_path(self, run: Run) -> None:
        if self.step.path != self._recorded:
            self._recorded = self.step.path
            run.uses(**self._recorded)

    def save(self, folder: Path) -> None:
        if self._saved_at == self.done:
            return
        if self.done:
            self.window.check(self.step.names, self.done)
        save_weights(self.model, folder)
        facts = {"step": self.done, "names": self.step.names, "metrics": self.metrics}
        if self.step.kernel_fault:
            facts["kernel_fault"] = self.step.kernel_fault
        save_training_state(folder, {**self.step.adam.state, "window": self.window.read()}, facts)
        self._saved_at = self.done

    def load(self, folder: Path) -> None:
        load_weights(self.model, folder)
        tensors, facts = load_training_state(folder)
        self.step.adam.load(tensors)
        if "kernel_fault" in facts and "kernels" in self.step.path.get(FAST_PATH, ""):
            self.step.drop_kernels(facts["kernel_fault"])
        for values in tensors["window"]:
            self.window.add(values)
        self.done, self.step.names, self.metrics = facts["step"], facts["names"], facts["metrics"]
        self._saved_at = self.done


def _validate(run: Run, model: nn.Module, validate: Callable[[], Metrics], step: int) -> Metrics:
    seed_everything(derive_seed(run.seed, "validation", step), torch.device(run.device))
    model.eval()
    with torch.no_grad():
        metrics = {name: float(value) for name, value in validate().items()}
    model.train()
    run.log(step, **metrics)
    return metrics


def _device_catches_up(device: torch.device) -> Iterator[None]:
    """Wait for this run's queued steps by yielding, so that the rest of its pack is kept fed."""
    if device.type == "cuda":
        queued = torch.cuda.current_stream().record_event()
        while not queued.query():
            yield
