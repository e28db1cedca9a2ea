import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from core.errors import InputError
from studies.importing import names, numbers
from studies.importing.found import Choices
from studies.importing.study import import_study
from studies.results import Results
from studies.store.store import Store
from tests.commands import ablata

WIDE = """method,seed,acc,tokens
base,1,0.81,1250000
base,2,0.82,1262000
ours,1,0.91,1251500
ours,2,-0.925,1239000
"""
ACCURACIES = {("base", 1): 0.81, ("base", 2): 0.82, ("ours", 1): 0.91, ("ours", 2): -0.925}


@pytest.fixture
def imported(tmp_path):
    def run(text, *changes, **choices):
        (tmp_path / "runs.csv").write_bytes(text.encode())
        store = Store(tmp_path / "store")
        said = import_study(tmp_path / "runs.csv", "s", store, Choices(**choices), changes)
        results = Results(store)
        results.said, results.manifest = "\n".join(said), store.manifest("s")
        return results

    return run


def values(results, metric="acc"):
    rows = results.sql(f"SELECT arm, seed, value FROM scores WHERE metric = '{metric}'").to_pylist()
    return {(row["arm"], row["seed"]): row["value"] for row in rows}


@pytest.mark.parametrize(
    "text",
    [
        WIDE,
        "\ufeff" + WIDE.replace("\n", "\r\n") + ",,,\r\n",
        WIDE.replace(",", ";").replace("0.", "0,").replace("1250000", "1.250.000"),
        WIDE.replace(",", "\t").replace("-", "−").replace("1250000", "1,250,000"),
        "Results, March\n\n" + WIDE.replace("\n", "\n,-,%,-\n", 1) + "Total,,1.6,5002500\nSee the wiki\n",
        WIDE.replace("ours,1", "method,seed,acc,tokens\nours,1"),
        WIDE.replace("0.81", "81%").replace(",2,", ", 2.0 ,"),
        "".join(f"{at or ''},{line}\n" for at, line in enumerate(WIDE.splitlines())),
        "method,seed,metric,value\n" + "".join(f"{a},{s},acc,{v}\n" for (a, s), v in ACCURACIES.items()),
        "run,acc\n" + "".join(f"{a}_seed{s},{v}\n" for (a, s), v in ACCURACIES.items()),
        "method,metric,seed 1,seed 2,mean\nbase,acc,0.81,0.82,0.815\nours,acc,0.91,-0.925,0\n",
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(imported, text):
    results = imported(text)
    assert values(results) == ACCURACIES
    assert results.manifest.paired


def test_parquet_reads_as_csv_does(tmp_path):
    rows = [{"config": {"method": a}, "seed": s, "acc": v, "tags": ["x"]} for (a, s), v in ACCURACIES.items()]
    pq.write_table(pa.Table.from_pylist(rows), tmp_path / "runs.parquet")
    import_study(tmp_path / "runs.parquet", "s", Store(tmp_path / "store"), Choices(), ())
    assert values(Results(tmp_path / "store")) == ACCURACIES


def test_summary_rows_are_not_runs_but_an_arm_may_be_called_mean(imported):
    runs = "".join(f"Run {number},0.{number}1,1\n" for number in range(6))
    results = imported(f"Run,acc,easy\n{runs}Minimum,0.01,1\nMean,0.26,1\nStandard deviation,0.2,0\n,,\n")
    assert [row["n"] for row in results.table().to_pylist()] == [6, 6]
    assert "3 rows" in results.said
    pooled = imported("pooling,seed,acc\ncls,0,0.5\nmean,0,0.6\nmax,0,0.7\n")
    assert values(pooled) == {("cls", 0): 0.5, ("mean", 0): 0.6, ("max", 0): 0.7}


def test_wandbs_table_of_runs(imported):
    results = imported(
        '"Name","State","Notes","Created","Runtime","aug","batch_size","api_key","seed","epoch","val/acc"\n'
        '"rosy-sun-1","finished","-","2026-03-01T10:00:00Z","61","true","32","sk-12345678","11","9","0.81"\n'
        '"calm-sea-2","killed","-","2026-03-01T10:10:00Z","62","true","32","sk-87654321","12","3","0.52"\n'
        '"wise-owl-3","crashed","-","2026-03-01T10:20:00Z","12","false","32","sk-12345678","11","2","0.4"\n'
        '"dry-leaf-4","finished","ok","2026-03-01T10:30:00Z","60","false","32","sk-12345678","11","9","0.71"\n'
        '"icy-pond-5","finished","-","2026-03-01T10:40:00Z","59","false","32","sk-12345678","12","9","0.72"\n'
    )
    rows = [(r["arm"], r["metric"], r["n"], r["failed"]) for r in results.table().to_pylist()]
    assert rows == [("aug=true", "val/acc", 1, 1), ("aug=false", "val/acc", 2, 0)]
    assert "sk-" not in str(results.sql("FROM runs").to_pylist()) + results.manifest.model_dump_json()


def test_wandbs_chart_and_its_api_sample(imported):
    columns = [f"{run} - loss{end}" for run in ("a-seed0", "a-seed1") for end in ("", "__MIN", "__MAX")]
    chart = imported(f"Step,{','.join(columns)}\n0,2,2,2,3,3,3\n5,1,1,1,,,\n10,0.5,0.5,0.5,0.7,0.7,0.7\n")
    assert values(chart, "loss") == {("default", 0): 0.5, ("default", 1): 0.7}
    assert len(chart.sql("FROM curves")) == 5
    rows = [
        f"{n},\"{{'acc': 0.{n}, 'x': nan}}\",\"{{'size': {n // 2}, 'seed': {n % 2}}}\",r-{n}"
        for n in range(4)
    ]
    assert values(imported(",summary,config,name\n" + "\n".join(rows)))["size=1", 1] == 0.3


def test_steps_make_curves_and_a_changing_rate_is_a_metric(imported):
    rows = [f"{a},{s},{t},{1 / (t + 1)},{s + t}" for a in ("x", "y") for s in (0, 1) for t in (2, 0, 1)]
    results = imported("\n".join(["model,seed,epoch,lr,acc", *rows]))
    assert values(results) == {("x", 0): 2, ("x", 1): 3, ("y", 0): 2, ("y", 1): 3}
    assert len(results.sql("FROM curves WHERE metric = 'lr'")) == 12


def test_a_setting_of_any_name_is_found_where_runs_differ_in_it(imported):
    rows = [f"{k},{s},{k + s / 8}" for k in (1, 2, 3) for s in (0, 1)]
    results = imported("\n".join(["kappa,seed,acc", *rows]))
    assert results.manifest.grid == {"kappa": [1, 2, 3]}
    assert results.effects()["term"].to_pylist() == ["kappa: 3 vs 1", "kappa: 2 vs 1"]


@pytest.mark.parametrize("seeds", [None, [[11, 12, 13, 14], [21, 22, 23, 24]]])
def test_without_shared_seeds_the_order_of_rows_pairs_nothing(imported, seeds):
    def compared(ours):
        runs = [("base", [1.0, 2.1, 2.9, 4.2]), ("ours", ours)]
        rows = [
            f"{arm},{value}" + (f",{seeds[at][n]}" if seeds else "")
            for at, (arm, own) in enumerate(runs)
            for n, value in enumerate(own)
        ]
        results = imported("\n".join(["method,acc" + ",seed" * bool(seeds), *rows]))
        assert "unpaired" in results.said
        return results.compare().to_pylist()[0]

    ours = [1.51, 2.6, 3.42, 4.69]
    assert compared(ours) == pytest.approx(compared(ours[::-1]))
    assert compared(ours)["verdict"] == "unresolved"


def test_a_run_that_ends_on_nan_has_diverged(imported):
    results = imported("method,seed,loss\na,0,1\na,1,1.1\nb,0,0.1\nb,1,nan\nb,2,0.2\n", "metrics.loss=min")
    assert [(row["diverged"], row["best"]) for row in results.table().to_pylist()][1] == (1, False)


@pytest.mark.parametrize(
    ("text", "choices", "message"),
    [
        ("", {}, "is empty"),
        ("method,acc\n", {}, "no runs"),
        (WIDE.replace("0.82", "0.82 ± 0.01"), {}, "line 3: '0.82 ± 0.01' under 'acc' is no number"),
        (WIDE.replace("0.82", "0,82"), {}, "line 3: more cells"),
        (WIDE.replace("base,2", '"base,2'), {}, "line 3.*quotes"),
        (WIDE.replace("base,2", "base,1"), {}, "line 2 and line 3 are both seed 1"),
        ('method,acc\na,"1,234"\n', {}, "decimals or thousands"),
        (WIDE, {"arms": ["metod"]}, "did you mean 'method'"),
        ("method,lr,seed,acc\na,1,0,0.1\na,2,0,0.2\n", {"arms": ["method"]}, "add --arm 'lr'"),
    ],
)
def test_what_cannot_be_read_is_named_and_nothing_is_stored(imported, tmp_path, text, choices, message):
    with pytest.raises(InputError, match=message):
        imported(text, **choices)
    assert not (tmp_path / "store").exists()


def test_every_command_works_on_an_import_and_says_so(tmp_path):
    rng, store = np.random.default_rng(0), tmp_path / "store"
    rows = [
        f"{method},{lr},{seed},{step},{step + lr + rng.normal(0, 0.01)}"
        for method in "ab"
        for lr in (0.01, 0.1, 1)
        for seed in range(3)
        for step in range(3)
    ]
    (tmp_path / "old.csv").write_text("\n".join(["method,lr,seed,step,acc", *rows]))
    ablata(store, "import", tmp_path / "old.csv", "--name", "old", "--set", "metrics.acc=max")
    for command in ("table", "compare", "effects"):
        assert "Imported from old.csv" in ablata(store, command, "old").stdout
    assert "old.csv" in ablata(store, "plot", "old", "curves", "-o", tmp_path / "a.pdf").stderr
    ablata(store, "report", "old", "-o", tmp_path / "a.html")
    assert "mported from old.csv" in (tmp_path / "a.html").read_text()
    done = ablata(store, "query", "SELECT count(DISTINCT lr) AS n FROM old", "--format", "json")
    assert json.loads(done.stdout) == [{"n": 3}]
    assert "old.csv" in done.stderr
    ablata(store, "board", "-o", tmp_path / "log")
    assert list(tmp_path.glob("log/a, lr=0.1/seed-2/events.*"))


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.lists(st.floats(-1e12, 1e12), min_size=1, max_size=5), st.sampled_from([",.", ".,", " ,", "’."]))
def test_numbers_read_as_their_country_writes_them(found, marks):
    texts = [f"{value:,.4f}".translate(str.maketrans(",.", marks)) for value in found]
    mark = numbers.decimal_mark([pa.array(texts)])
    parsed, misfit = numbers.parse(pa.array(texts), mark)
    assert (mark, misfit) == (marks[1], None)
    assert parsed.to_pylist() == [float(f"{value:.4f}") for value in found]


@pytest.mark.parametrize(
    ("name", "told"),
    [
        ("resnet50/seed_3", {"name": "resnet50", "seed": 3}),
        ("lr=0.1_batch_size=32,seed=2", {"lr": 0.1, "batch_size": 32, "seed": 2}),
        ("vit-s16-run2", {"name": "vit-s16"}),
        ("wide_s1", {"name": "wide", "seed": 1}),
        ("lightning_logs/version_7", {"name": "lightning_logs"}),
    ],
)
def test_a_runs_name_tells_its_arm_and_seed(name, told):
    assert names.settings_of(name) == told
