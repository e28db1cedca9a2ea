import shutil

import pytest

from core.errors import InputError
from studies.results import Results
from studies.store.index import MOST_SEGMENTS, Index
from studies.store.records import Record, write_record
from studies.store.store import Store
from tests.stores import write_study

TRAIN = """
from lab_notes import note
def train(config, run):
    note(run.seed)
    run.log(1, loss=3)
    (run.dir / "model.bin").write_bytes(b"weights")
    return {"loss": 2}
"""
EVERYTHING = "SELECT (SELECT sum(value) FROM metrics), (SELECT sum(value) FROM curves)"


@pytest.fixture
def finished(lab):
    lab.write("train.py", TRAIN)
    lab.study()
    lab.run()
    lab.calls()
    return lab


def cut_short(path):
    path.write_bytes(path.read_bytes()[:-5])


@pytest.mark.parametrize("compacted", [True, False])
@pytest.mark.parametrize(
    "pattern", ["results/*/*", "runs/**/metrics.*", "runs/**/curves.*", "runs/**/model.bin"]
)
def test_a_truncated_file_is_reported_and_computed_again(finished, pattern, compacted, caplog):
    if not compacted:
        shutil.rmtree(finished.store / "compacted")
    cut_short(next(finished.store.glob(pattern)))
    assert finished.run().computed == 1
    assert "damaged" in caplog.text
    assert finished.sql(EVERYTHING) == [(4, 6)]
    assert not finished.session().has_work


@pytest.mark.parametrize("part", ["results", "curves"])
def test_compacted_files_can_be_lost(finished, part):
    cut_short(next(finished.store.glob(f"compacted/*.{part}.parquet")))
    assert finished.sql(EVERYTHING) == [(4, 6)]
    assert finished.run().computed == 0


@pytest.mark.parametrize("name", ["model.partial", ".hidden"])
def test_a_runs_file_can_have_any_name(lab, name):
    lab.write("train.py", TRAIN.replace("model.bin", name))
    lab.study(seeds=1)
    lab.run()
    assert not lab.session().has_work


def test_hidden_files_that_others_leave_in_a_store_are_passed_over(lab, caplog):
    lab.write("train.py", TRAIN)
    lab.study(seeds=1, search={"trials": 1, "objective": {"loss": "min"}, "space": {"x": [1]}, "confirm": 0})
    lab.run()
    for folder in [path for path in lab.store.rglob("*") if path.is_dir()]:
        (folder / ".DS_Store").write_text("x")
    assert lab.run().computed == 0
    assert lab.sql(EVERYTHING) == [(2, 3)]
    assert "damaged" not in caplog.text


def test_a_manifest_with_a_wrong_checksum_is_written_again(finished):
    (path,) = finished.store.glob("studies/study/*")
    path.write_bytes(path.read_bytes().replace(b"default", b"defavlt", 1))
    with pytest.raises(InputError, match="is damaged; `ablata run` writes it again"):
        finished.sql(EVERYTHING)
    assert finished.run().computed == 0
    assert finished.sql(EVERYTHING) == [(4, 6)]


def test_segments_are_merged(finished):
    for seeds in range(3, MOST_SEGMENTS + 4):
        finished.run(f"seeds={seeds}")
    assert len(list(finished.store.glob("compacted/*.results.parquet"))) <= 3
    assert finished.sql(EVERYTHING) == [(2 * seeds, 3 * seeds)]


def test_of_two_finished_attempts_every_reader_picks_the_first(finished):
    store = Store(finished.store)
    for (run_id,) in finished.sql("SELECT run_id FROM runs"):
        first = store.result(run_id)
        write_record(
            store.disk, Record(run_id=run_id, status="done", metrics={"loss": 50}), [(1, "loss", 50)]
        )
        write_record(store.disk, Record(run_id=run_id, status="failed", error="late"))
        assert store.result(run_id).text == Index(store.disk).results[run_id].text == first.text
    assert finished.sql(EVERYTHING) == [(4, 6)]


def test_a_worker_does_not_repeat_what_another_driver_has_finished_meanwhile(finished):
    late = finished.session("seeds=3")
    finished.run("seeds=3")
    finished.session = lambda *changes: late
    finished.run()
    assert finished.calls() == {"[2]": 1}
    assert finished.sql(EVERYTHING) == [(6, 9)]


def test_an_unknown_format_is_refused(finished):
    (finished.store / "ablata.json").write_text('{"format": 99}')
    assert "has format 99" in finished.ablata("table", "study", status=2).err


def test_a_store_that_cannot_be_written_is_named(finished):
    finished.store = finished.write("a-file", "") / "results"
    with pytest.raises(InputError, match=r"the store .* can't be"):
        finished.run()


def test_a_key_in_the_address_is_refused_and_not_repeated():
    with pytest.raises(InputError) as error:
        Store("s3://name:secret@bucket/results")
    assert "secret" not in str(error.value)


@pytest.mark.parametrize("name", ["../x", 'x"; DROP', "a'b", "é.%41"])
def test_a_studys_name_stays_text(tmp_path, name):
    store = write_study(tmp_path / "store", name, {"arm": {0: {name: 1.5}}})
    assert store.studies() == [name]
    assert [path.name for path in tmp_path.iterdir()] == ["store"]
    quoted = '"' + name.replace('"', '""') + '"'
    assert Results(store).sql(f"SELECT {quoted} AS v FROM {quoted}").to_pylist() == [{"v": 1.5}]


def test_each_varied_setting_is_a_typed_column(lab):
    lab.write("train.py", "def train(config, run): return {'loss': 1}")
    grid = {"n": [1], "rate": [1, 0.5], "mixed": [1, "a"], "flag": [True], "sizes": [[1, 2]], "seed": [7]}
    lab.study(grid=grid, config={"depth": 2}, variants={"plain": {}, "deep": {"depth": 9}})
    lab.run()
    types = dict(row[:2] for row in lab.sql("DESCRIBE study"))
    expected = {"n": "BIGINT", "rate": "DOUBLE", "mixed": "VARCHAR", "flag": "BOOLEAN", "sizes": "BIGINT[]"}
    assert types.items() >= (expected | {"config.seed": "BIGINT"}).items()
    assert lab.sql("SELECT DISTINCT depth FROM study ORDER BY 1") == [(2,), (9,)]
