import json
import subprocess
import sys

import optuna
import pytest
from optuna.storages.journal import JournalFileBackend

from core.errors import InputError
from studies.importing.found import Choices
from studies.importing.study import import_study
from studies.report.page import render
from studies.results import Results
from studies.store.store import Store
from tests.commands import ablata
from tests.stores import write_study


def imported(source, *changes):
    store = Store(source.parent / "store")
    import_study(source, "s", store, Choices(), changes)
    return Results(store)


def write_trial(folder, config, losses, error=None):
    """As Ray 2.61 does."""
    folder.mkdir(parents=True)
    (folder / "params.json").write_text(json.dumps(config))
    own = {"pid": 7, "timestamp": 1, "done": False, "trial_id": "a", "config": config}
    results = [
        {"loss": loss, "val": {"acc": 0.5}, "training_iteration": at, "time_total_s": at / 2} | own
        for at, loss in enumerate(losses, 1)
    ]
    (folder / "result.json").write_text("".join(json.dumps(result) + "\n" for result in results))
    if error:
        (folder / "error.txt").write_text(f"Failure # 1\n  File train.py\n{error}\n")


def test_a_tune_grid_becomes_arms_by_seeds(tmp_path):
    for at, (lr, seed) in enumerate([(0.1, 0), (0.1, 1), (1.0, 0), (1.0, 1)]):
        config = {"opt": {"lr": lr}, "seed": seed, "epochs": 2, "output_dir": f"out/{at}"}
        write_trial(tmp_path / f"exp/f_{at}", config, [9, lr + seed], "ValueError: too hot" * (at == 3))
    with (tmp_path / "exp/f_0/result.json").open("a") as file:
        file.write('{"loss": 0.0')
    results = imported(tmp_path / "exp")
    rows = results.sql('SELECT "opt.lr", seed, loss, "val.acc" FROM s ORDER BY ALL').to_pylist()
    assert [tuple(row.values()) for row in rows] == [
        (0.1, 0, 0.1, 0.5),
        (0.1, 1, 1.1, 0.5),
        (1.0, 0, 1.0, 0.5),
        (1.0, 1, None, None),
    ]
    assert "failed: ValueError: too hot" in ablata(results.store, "status", "s").stdout


def test_sampled_tune_trials_become_a_search_and_start_no_ray(tmp_path):
    for at in range(12):
        write_trial(tmp_path / f"exp/f_{at:02}", {"lr": 2.0**-at, "noise": at * 7 % 12 / 10}, [abs(at - 5)])
    arguments = ["import", "exp", "--name", "s", "--set", "metrics.loss=min"]
    command = [sys.executable, "-X", "importtime", "-c", "from studies.cli.main import main; main()"]
    said = subprocess.run([*command, *arguments], cwd=tmp_path, capture_output=True, text=True).stderr
    assert "the best, trial-5" in said
    assert not [name for name in ("ray", "torch") if f" {name}\n" in said]
    assert set(Results(tmp_path / "results").effects()["term"].to_pylist()) == {"lr", "noise"}


@pytest.mark.parametrize("kind", ["journal", "database"])
def test_an_optuna_study_keeps_its_trials_and_its_file(tmp_path, kind):
    def objective(trial):
        rate = trial.suggest_float("rate", 1e-4, 1, log=True)
        if trial.suggest_categorical("kind", ["a", None]):
            trial.suggest_int("depth", 1, 3)
        trial.report(rate + 1, 1)
        if trial.number % 4 == 1:
            raise optuna.TrialPruned
        return 1 / (trial.number - 2) * 0 + rate

    path = tmp_path / "optuna"
    journal = kind == "journal" and optuna.storages.JournalStorage(JournalFileBackend(str(path)))
    study = optuna.create_study(
        storage=journal or f"sqlite:///{path}", sampler=optuna.samplers.RandomSampler(0)
    )
    study.optimize(objective, n_trials=12, catch=[ZeroDivisionError])
    before = path.read_bytes()
    results = imported(path)
    assert path.read_bytes() == before
    counts = results.sql("SELECT status, count(*) AS n FROM runs GROUP BY ALL ORDER BY ALL").to_pylist()
    assert [tuple(row.values()) for row in counts] == [("done", 8), ("failed", 1), ("pruned", 3)]
    assert results.store.manifest("s").baseline == f"trial-{study.best_trial.number}"
    assert results.effects()["term"][0].as_py() == "rate"
    assert render(results.store, "s").count("pruned at 1") == 3


def test_tensorboard_logs_as_pytorch_writes_them(tmp_path):
    from tensorboardX import SummaryWriter

    for name, seed in [(name, seed) for name in ("plain", "wide") for seed in (3, 4)]:
        for split, offset in (("train", 0), ("val", 0.5)):
            with SummaryWriter(tmp_path / f"logs/{name}/seed_{seed}/{split}") as writer:
                for step in range(3):
                    writer.add_scalar("loss", seed - step + offset + (name == "wide"), step)
    results = imported(tmp_path / "logs")
    assert results.compare(metrics="val/loss")["delta"].to_pylist() == [1]
    assert len(results.sql("FROM curves")) == 24


def test_settings_beside_or_within_event_files_tell_arms(tmp_path):
    from tensorboardX import SummaryWriter

    for at in range(4):
        with SummaryWriter(folder := tmp_path / f"logs/version_{at}") as writer:
            writer.add_scalar("hp_metric", -1, 0)
            writer.add_hparams({"seed": at % 2}, {"acc": at})
        (folder / "hparams.yaml").write_text(f"width: {8 << at // 2}\nact: !!python/name:torch.relu ''\n")
    rows = imported(tmp_path / "logs").table().to_pylist()
    assert [(row["arm"], row["metric"], row["mean"]) for row in rows] == [
        ("width=8", "acc", 0.5),
        ("width=16", "acc", 2.5),
    ]


def test_an_import_replaces_only_an_import_and_clean_takes_the_old_one(tmp_path):
    store = write_study(tmp_path / "store", "computed", {"a": {0: {"acc": 1.0}}})
    for value in (0.5, 0.7):
        (tmp_path / "a.csv").write_text(f"method,acc\na,{value}\n")
        ablata(store, "import", tmp_path / "a.csv", "--name", "s")
    with pytest.raises(InputError, match="choose another name"):
        ablata(store, "import", tmp_path / "a.csv", "--name", "computed")
    assert "imports that were removed or replaced" in ablata(store, "clean", "--yes").stdout
    assert len(list(tmp_path.glob("store/imported/*"))) == 1
    assert Results(store).table("s")["mean"].to_pylist() == [0.7]
