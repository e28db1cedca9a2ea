"""Scripts in the styles that people write, with the real libraries. None imports Ablata."""

import json
import shutil
from pathlib import Path

import pytest

from studies.results import Results

EXAMPLES = Path(__file__).parents[3] / "examples/scripts"


@pytest.mark.parametrize(
    ("name", "metric", "better", "points"),
    [
        ("plain", "val_loss", "learning_rate=0.5", 5),
        ("summary_writer", "train/loss", "batch-norm=true", 100),
        ("hugging_face", "eval_loss", "learning_rate=0.003", 3),
        ("boosting", "valid_rmse", "max_depth=2", 40),
    ],
)
def test_an_example_goes_to_a_table(lab, name, metric, better, points):
    shutil.copytree(EXAMPLES, lab.folder, dirs_exist_ok=True)
    text = (EXAMPLES / f"{name}.yaml").read_text()
    assert len(text.splitlines()) <= 10
    lab.write("study.yaml", text)
    assert not lab.run("seeds=2").failed
    rows = lab.sql(f'SELECT arm, "{metric}" FROM study ORDER BY 2')
    assert [arm for arm, _ in rows[:2]] == [better] * 2
    assert len({value for _, value in rows}) == 4
    assert lab.sql(f"SELECT count(*) FROM curves WHERE metric = '{metric}'") == [(4 * points,)]
    assert not lab.sql("SELECT 1 FROM metrics WHERE metric IN ('hidden', 'seed', 'epoch')")
    assert len(Results(lab.store).table()) > 0


LIGHTNING = """
import sys, lightning as L, torch
from lightning.pytorch.loggers import CSVLogger
from lab_notes import note

class Line(L.LightningModule):
    def __init__(self):
        super().__init__()
        self.save_hyperparameters()
        self.weight = torch.nn.Parameter(torch.zeros(()))
    def training_step(self, batch):
        self.log("train_loss", loss := (self.weight - 1) ** 2, prog_bar=True)
        return loss
    def validation_step(self, batch):
        self.log("val_loss", (self.weight - 1) ** 2, batch_size=1, prog_bar=True)
    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.05)

data = torch.utils.data.DataLoader(torch.zeros(4))
logger = CSVLogger("logs") if sys.argv[1] == "csv" else None
trainer = L.Trainer(max_epochs=3, log_every_n_steps=2, logger=logger)
trainer.fit(Line(), data, data)
note(trainer.callback_metrics["val_loss"].item())
"""


def test_lightnings_trainer_is_read_with_its_default_logger_and_with_csv(lab):
    lab.write("train.py", LIGHTNING)
    lab.study(workload=["python", "train.py", "{logger}"], grid={"logger": ["default", "csv"]}, seeds=1)
    assert not lab.run().failed
    ((value,),) = map(json.loads, lab.calls())
    assert lab.values("val_loss") == [pytest.approx(value)] * 2
    assert lab.sql("SELECT DISTINCT metric FROM metrics ORDER BY 1") == [("train_loss",), ("val_loss",)]
    steps = lab.sql("SELECT list(step ORDER BY step) FROM curves WHERE metric = 'val_loss' GROUP BY arm")
    assert steps == [([3, 7, 11],)] * 2


def test_scikit_learn_with_a_sentence_for_a_result(lab):
    lab.write(
        "train.py",
        """
        import sys
        from sklearn.datasets import load_wine
        from sklearn.ensemble import RandomForestClassifier
        from sklearn.model_selection import cross_val_score
        forest = RandomForestClassifier(int(sys.argv[1]), random_state=int(sys.argv[2]))
        scores = cross_val_score(forest, *load_wine(return_X_y=True), cv=3)
        print("%0.3f accuracy with a standard deviation of %0.3f" % (scores.mean(), scores.std()))
        """,
    )
    lab.study(
        workload=["python", "train.py", "{trees}", "{seed}"], grid={"trees": [1, 20]}, read="{v} accuracy"
    )
    lab.run()
    one, _, many, _ = lab.values()
    assert 0.5 < one < many <= 1


@pytest.mark.parametrize("mode", [{}, {"WANDB_MODE": "disabled"}])
def test_wandb_needs_no_account_and_gets_the_settings_as_from_a_sweep(lab, tmp_path, mode):
    lab.environment |= mode
    lab.environment |= {
        "HOME": str(tmp_path / "home"),
        "WANDB_API_KEY": "",
        "WANDB_BASE_URL": "http://127.0.0.1:9",
    }
    lab.write(
        "train.py",
        """
        import torch, wandb
        wandb.login()
        run = wandb.init(project="mine", config={"lr": 1})
        assert run.offline or run.disabled
        for epoch in range(3):
            wandb.log({"loss": torch.tensor(wandb.config.lr * (3.0 - epoch)), "note": "text"})
            run.log({"val": {"acc": epoch / 4}}, step=10 * epoch + 10)
        wandb.finish()
        """,
    )
    lab.study(workload=["python", "train.py", "{args}"], config={"lr": 2}, seeds=1)
    assert not lab.run().failed
    assert lab.sql("SELECT metric, step, value FROM curves ORDER BY ALL") == [
        *[("loss", 1, 6), ("loss", 2, 4), ("loss", 3, 2)],
        *[("val/acc", 10, 0), ("val/acc", 20, 0.25), ("val/acc", 30, 0.5)],
    ]
    assert lab.reasons() == {("stored", "")}


def test_mlflow_is_read_from_a_python_that_a_shell_starts(lab):
    lab.environment |= {"MLFLOW_TRACKING_URI": "mlruns", "MLFLOW_ALLOW_FILE_STORE": "true"}
    lab.write(
        "train.py",
        """
        import mlflow
        for epoch in range(3):
            mlflow.log_metric("loss", 3 - epoch, step=epoch)
            mlflow.log_metrics({"acc": epoch / 4})
        """,
    )
    lab.study(workload=["sh", "-c", "python train.py"], seeds=1)
    assert not lab.run().failed
    assert lab.sql("SELECT loss, acc FROM study") == [(1, 0.5)]
    assert lab.sql("SELECT metric, count(*) FROM curves GROUP BY 1 ORDER BY 1") == [("acc", 3), ("loss", 3)]


def test_lightning_goes_on_from_its_own_checkpoint_after_a_pause(lab):
    lab.write(
        "train.py",
        LIGHTNING.partition("data = ")[0].replace(
            'self.log("val_loss"', 'note(self.current_epoch); self.log("val_loss"'
        )
        + """
import time
class Slow(L.Callback):
    def on_train_epoch_start(self, trainer, module):
        while trainer.current_epoch == 3 and not trainer.ckpt_path and not trainer.received_sigterm:
            time.sleep(0.05)

def train(config, run):
    data, saved = torch.utils.data.DataLoader(torch.zeros(1)), run.dir / "last.ckpt"
    callbacks = [Slow(), L.pytorch.callbacks.ModelCheckpoint(run.dir, save_last=True)]
    trainer = L.Trainer(max_epochs=4, callbacks=callbacks, num_sanity_val_steps=0)
    trainer.fit(Line(), data, data, ckpt_path=saved if saved.exists() else None)
""",
    )
    search = {"trials": 1, "objective": {"val_loss": "min"}, "space": {"x": [1]}, "confirm": 0}
    lab.study(
        search=search | {"early_stopping": {"after": 1, "reduction": 9}}, checkpoints="last.ckpt", seeds=1
    )
    assert not lab.run().failed
    assert len(lab.assignments) == 2
    assert lab.calls().items() >= {f"[{epoch}]": 1 for epoch in range(3)}.items()
    assert lab.sql("SELECT step FROM curves WHERE metric = 'val_loss' ORDER BY 1") == [(0,), (1,), (2,), (3,)]
    assert lab.values("val_loss") == [pytest.approx(0.9**8)]
