import logging

import pytest

from studies.execution import rounds
from studies.results import Results
from tests.lab import CrashError

TRAIN = """
import random
from lab_notes import note

def train(config, run):
    note(config["drop"], run.seed)
    noise = random.Random(f"{config['drop']}/{run.seed}/{run.fold}").gauss(0, 1)
    if config["drop"] is None:
        return {"v": float("nan")}
    return {"v": noise + 2 * random.random() - config["drop"]}
"""
ADAPTIVE = {"seeds": {"min": 2, "max": 8}, "metrics": {"v": "max"}}
SEEDS = "SELECT arm, count(*) FROM runs GROUP BY ALL"


@pytest.fixture
def adaptive(lab):
    lab.write("train.py", TRAIN)
    lab.study(grid={"drop": [0, 2.5, 200, None]}, **ADAPTIVE)
    return lab


def verdicts(lab):
    return {row["arm"]: row["verdict"] for row in Results(lab.store).compare().to_pylist()}


def test_only_open_arms_get_more_seeds_whatever_the_timing_and_after_a_crash(adaptive, tmp_path_factory):
    lab = adaptive
    summary = lab.run(workers=1)
    counts, table, calls = dict(lab.sql(SEEDS)), Results(lab.store).compare(), lab.calls()
    assert (counts["drop=200"], counts["drop=null"]) == (4, 2)
    assert counts["drop=0"] == counts["drop=2.5"] > 3
    assert verdicts(lab) == {"drop=2.5": "worse", "drop=200": "worse", "drop=null": "no verdict"}
    assert (summary.failed, set(calls.values())) == ({}, {1})

    assert lab.run().computed == 0
    assert not lab.calls()
    assert {state for state, _ in lab.reasons()} == {"stored", "diverged"}

    lab.store = tmp_path_factory.mktemp("again")
    for _ in range(2):
        with pytest.raises(CrashError):
            lab.run(workers=3, crash_after=5)
    lab.run(workers=3)
    assert Results(lab.store).compare() == table
    assert lab.calls() == calls


def test_an_arm_stops_once_it_is_equivalent(adaptive):
    adaptive.study(
        grid={"drop": [0, 0.001]}, **ADAPTIVE | {"metrics": {"v": {"direction": "max", "margin": 30}}}
    )
    adaptive.run()
    assert verdicts(adaptive) == {"drop=0.001": "equivalent"}
    assert max(dict(adaptive.sql(SEEDS)).values()) == 4


def test_folds_of_one_seed_share_it_and_come_in_whole_seeds(lab):
    lab.write("train.py", "def train(config, run): return {'v': 10 * run.seed + run.fold}")
    lab.study(folds=3, seeds=[4])
    lab.run()
    assert lab.sql("SELECT seed, fold, v FROM study ORDER BY ALL") == [(4, 0, 40), (4, 1, 41), (4, 2, 42)]


def test_a_script_that_sets_its_own_seed_is_noticed_early_and_gets_no_more(lab, caplog, monkeypatch):
    monkeypatch.setattr(rounds, "QUIET_SECONDS", 0)
    lab.write(
        "train.py",
        """
        import random, time
        def train(config, run):
            random.seed(42)
            return {"loss": config["x"] + random.random(), "a": random.random(), "runtime": time.time()}
        """,
    )
    lab.study(grid={"x": [1, 2]}, seeds={"min": 3, "max": 20}, metrics={"loss": "min"})
    warned_before = []
    with caplog.at_level(logging.WARNING):
        summary = lab.run(
            workers=1, before_each=lambda _: warned_before.append("seed is ignored" in caplog.text)
        )
    assert warned_before == [False] * 3 + [True] * 3
    assert summary.computed == 6
    assert not any(Results(lab.store).table()["best"].to_pylist())
    [row] = Results(lab.store).compare(metrics="loss").to_pylist()
    assert (row["verdict"], row["delta"], row["ci_low"], row["p"]) == ("exact", pytest.approx(1), None, None)


def test_a_diverged_run_is_kept_until_its_code_changes_and_holds_back_what_needs_it(lab):
    code = """
        from lab_notes import note
        def first(config, run):
            note("first", run.seed)
            return {"loss": float("nan") if run.seed else 1.0, "acc": 0.5}
        def second(config, run):
            note("second", run.seed)
            return {"acc": 0.9}
        """
    lab.write("train.py", code)
    lab.study(stages=[{"name": name, "workload": f"train.py:{name}"} for name in ("first", "second")])
    assert lab.run().failed == {}
    assert lab.calls().total() == 3
    assert lab.sql("SELECT stage, seed FROM runs WHERE diverged ORDER BY ALL") == [
        ("first", 1),
        ("second", 1),
    ]
    assert lab.run().failed == {}
    assert not lab.calls()
    lab.write("train.py", code.replace("1.0", "2.0"))
    lab.run()
    assert lab.calls().total() == 3
    # The study is no longer about the metric that it diverged in.
    lab.run("primary=[acc]")
    assert set(lab.calls()) == {'["second", 1]'}


def test_a_fixed_seed_of_pytorch_is_noticed_where_results_differ_anyway(lab, caplog):
    lab.write(
        "train.py",
        """
        import os, torch
        def train(config, run):
            torch.manual_seed(42)
            return {"loss": torch.rand(1) + os.getpid() / 1e9}
        """,
    )
    lab.study()
    lab.run()
    assert "both set PyTorch's to 42" in caplog.text


def test_select_reads_stored_curves_and_computes_nothing(lab):
    lab.write(
        "train.py",
        """
        def train(config, run):
            for step, loss in enumerate([3, 1, 2, 1, float("nan"), 4]):
                run.log(step, val_loss=loss, test_acc=step / 10)
                if step % 2 == 0:
                    run.log(step, rare=step)
            return {"val_loss": 4, "test_acc": 0.5, "rare": 4, "size": 7}
        """,
    )
    lab.study(seeds=1, metrics={"val_loss": "min"})
    lab.run()
    assert lab.run("select=val_loss").computed == 0
    assert lab.sql("SELECT val_loss, test_acc, rare, size FROM study") == [(1, 0.1, 0, 7)]
    assert Results(lab.store).table(metrics="test_acc")["mean"].to_pylist() == [0.1]


def test_the_best_settings_of_a_search_give_the_tables_figures(lab):
    lab.write("train.py", "def train(config, run): return {'v': config['x'] + run.seed / 7}")
    lab.study(search={"trials": 2, "confirm": 1, "objective": {"v": "min"}, "space": {"x": [1, 2]}})
    lab.run()
    table = Results(lab.store).table().drop_columns("arm")
    lab.ablata("best", "study", "-o", "study.yaml")
    assert lab.run().computed == 0
    assert Results(lab.store).table("study-best").drop_columns("arm") == table
