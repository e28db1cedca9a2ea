import json
import subprocess
import sys

import numpy as np
import pytest
from typer.testing import CliRunner

from core.errors import InputError
from studies.cli.main import build_app
from studies.cli.table import print_table
from tests.stores import write_study

METRICS = [f"test/classification/measure_{number:02}" for number in range(20)]
NAMES = ["<script>", "a_b%c&", "=1+1", 'x"; DROP', "../x"]


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    path, rng = tmp_path_factory.mktemp("store"), np.random.default_rng(0)

    def scores(arms, metrics):
        return {arm: {seed: {name: rng.normal(-5) for name in metrics} for seed in range(3)} for arm in arms}

    wide = scores(["all", "without-classification", "model.layers=2,model.heads=2,model.ff=1000"], METRICS)
    wide["without-classification"][1] = "crash"
    write_study(path, "wide", wide, directions=dict.fromkeys(METRICS, "min"))
    write_study(path, "empty", {"a": {0: None}, "b": {0: "crash"}})
    write_study(
        path, "many", scores("ab", [*METRICS, *"uvwxyz"]), primary=["z"], published={"paper": {"y": 1.0}}
    )
    return write_study(path, "names", scores(NAMES, NAMES))


def ablata(store, *arguments):
    done = CliRunner().invoke(build_app(), [*arguments, "--store", store.uri], env={"COLUMNS": "80"})
    if done.exception:
        raise done.exception
    return done.stdout


@pytest.mark.parametrize("command", [["table"], ["table", "--no-transpose"], ["compare"]])
def test_twenty_metrics_fit_eighty_columns(store, command):
    text = ablata(store, *command, "wide")
    assert max(map(len, text.splitlines())) <= 80
    assert all(metric[-10:] in text for metric in METRICS)
    assert "failed" in text.lower()


def test_options_choose_and_order(store):
    chosen = ["--metric", METRICS[7], "--metric", "*_01", "--arm", "without-*", "--arm", "all"]
    rows = json.loads(ablata(store, "table", "wide", *chosen, "--format", "json"))
    assert [(row["arm"], row["metric"][-2:]) for row in rows] == [
        (arm, metric) for arm in ("without-classification", "all") for metric in ("07", "01")
    ]


@pytest.mark.parametrize("name", NAMES)
def test_any_name_can_be_chosen_and_queried(store, name):
    [row] = json.loads(ablata(store, "table", "names", "--arm", name, "--metric", name, "--format", "json"))
    column = '"' + name.replace('"', '""') + '"'
    sql = f"SELECT avg({column}) AS mean FROM names WHERE arm = '{name}'"
    assert json.loads(ablata(store, "query", sql, "--format", "json")) == [
        {"mean": pytest.approx(row["mean"])}
    ]


@pytest.mark.parametrize("format", ["text", "csv", "json", "md", "latex", "parquet"])
@pytest.mark.parametrize("command", ["table", "compare"])
def test_a_study_without_results_can_be_written(store, tmp_path, command, format):
    ablata(store, command, "empty", "--format", format, "-o", str(tmp_path / "out"))
    assert (tmp_path / "out").stat().st_size


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["table", "wid"], "did you mean 'wide'"),
        (["table", "wide", "--metric", "test/clasification/measure_03"], "measure_03'"),
        (["compare", "wide", "--baseline", "al"], "try 'all'"),
        (["compare", "wide", "--baseline", "*"], "whole name"),
        (["effects", "wide"], "no grid"),
        (["query", "SELECT nothing FROM runs"], "nothing"),
    ],
)
def test_bad_input_is_named(store, arguments, message):
    with pytest.raises(InputError, match=message):
        ablata(store, *arguments)


def test_after_a_run_a_long_table_gives_way_to_the_primary_metrics(store, capsys):
    print_table(store, "many")
    text = capsys.readouterr().out
    assert "measure" not in text
    assert text.splitlines()[2].split() == ["arm", "y", "z"]
    assert "shows all 26" in text


def test_a_table_imports_nothing_heavy(store):
    code = "from studies.cli.main import main; main()"
    command = [sys.executable, "-X", "importtime", "-c", code, "table", "wide", "--store", store.uri]
    imports = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert not [
        name for name in ("pandas.core", "scipy.stats", "torch", "matplotlib") if f" {name}\n" in imports
    ]


def test_a_tie_has_no_winner_and_no_sign(tmp_path):
    scores = {arm: {seed: {"exact": 0.0} for seed in range(3)} for arm in "ab"}
    store = write_study(tmp_path, "tie", scores, directions={"exact": "max"})
    text = ablata(store, "table", "tie")
    assert "*" not in text
    assert "the same in every seed" in text
    assert "b 0 – 3 exact (the seed changes nothing)" in " ".join(ablata(store, "compare", "tie").split())


def test_one_seed_gives_figures_and_no_verdict(tmp_path):
    scores = {"a": {0: {"exact": 0.25}}, "b": {0: {"exact": 0.5}}}
    store = write_study(tmp_path, "one", scores, directions={"exact": "max"})
    text = ablata(store, "table", "one")
    assert "one seed, so no intervals" in text
    assert "*" not in text
    assert "b +0.25 – 1 no verdict (one seed)" in " ".join(ablata(store, "compare", "one").split())


def test_a_table_shows_what_only_a_method_reports(tmp_path):
    baselines = {"sympy": {"accuracy": 1.0, "seconds": 0.02}}
    store = write_study(tmp_path, "s", {"a": {0: {"accuracy": 0.5}}}, baselines=baselines)
    rows = json.loads(ablata(store, "table", "s", "--format", "json"))
    assert [(row["arm"], row["metric"], row["mean"]) for row in rows] == [
        ("a", "accuracy", 0.5),
        ("sympy", "accuracy", 1.0),
        ("sympy", "seconds", 0.02),
    ]
    assert "0.02" in ablata(store, "table", "s", "--metric", "seconds")


def test_compare_says_when_the_primary_metrics_have_no_results(tmp_path):
    scores = {arm: {0: {"loss": 1.0}} for arm in "ab"}
    store = write_study(tmp_path, "s", scores, primary=["accuracy"])
    assert "No metric named in `primary` has a result" in ablata(store, "compare", "s")
