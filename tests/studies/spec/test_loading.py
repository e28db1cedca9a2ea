import jsonschema
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from core.errors import InputError
from studies.execution.session import Session
from studies.spec import keys, yaml
from studies.spec.loading import load_study, presets, read_study_file
from studies.spec.schema import study_schema
from studies.store.store import Store

JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text("a1.:-# '\"é\ne_"),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text("ab.1"), inner, max_size=3),
    max_leaves=8,
)
BASE = "workload: train.py:train\n"


def load(tmp_path, text, *changes):
    path = tmp_path / "mine.yaml"
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return load_study(path, changes).spec


@settings(max_examples=60, derandomize=True, deadline=None)
@given(JSON)
def test_what_is_dumped_reads_back(value):
    assert yaml.parse(yaml.dump({"key": value}), "text") == {"key": value}


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from("abc"), min_size=1, max_size=3), st.integers())
def test_an_override_is_found_again_and_leaves_the_original(path, value):
    original = {"a": {"b": {}}, "z": 1}
    changed = keys.overridden(original, {".".join(path): value})
    assert keys.lookup(changed, ".".join(path)) == value
    assert changed["z"] == 1
    assert original == {"a": {"b": {}}, "z": 1}


def test_values_keep_the_types_that_people_mean(tmp_path):
    spec = load(tmp_path, BASE + "config: {lr: 1e-4, norm: 'no', day: 2024-01-02, n: 010, off: null}")
    assert spec.name == "mine"
    assert spec.config == {"lr": 0.0001, "norm": "no", "day": "2024-01-02", "n": 10, "off": None}


def test_a_file_from_windows_reads_like_a_clean_one(tmp_path):
    clean = BASE + "seeds: 4\n\nconfig:\n  a: é\n"
    assert load(tmp_path, clean.replace("\n", "\r\n").encode("utf-8-sig")) == load(tmp_path, clean)


def test_set_reaches_nested_and_dotted_keys(tmp_path):
    text = BASE + "config: {model: {ff: 1}}\nvariants: {wide: {model.ff: 2}}\n"
    text += "search: {trials: 2, objective: {loss: min}, space: {optim.lr: {low: 1, high: 2}}}"
    changes = ["config.model.layers=2", "grid.model.heads=[2, 4]", "variants.wide.model.ff=3", "seeds=[7]"]
    spec = load(tmp_path, text, *changes, "search.trials=9", "search.space.optim.lr.high=5")
    assert spec.config == {"model": {"ff": 1, "layers": 2}}
    assert spec.grid == {"model.heads": [2, 4]}
    assert spec.variants == {"wide": {"model.ff": 3}}
    assert (spec.seeds, spec.search.trials, spec.search.space["optim.lr"].high) == ([7], 9, 5)


def test_a_path_starts_at_the_file_unless_it_was_typed(tmp_path, monkeypatch):
    (tmp_path / "study").mkdir()
    (tmp_path / "study/s.yaml").write_text(BASE)
    monkeypatch.chdir(tmp_path)
    study = load_study("study/s.yaml", ["inputs=[typed.csv]", "config={data: {oeis: nested.gz}}"])
    assert study.locate("nested.gz") == tmp_path / "nested.gz"
    assert study.locate("typed.csv") == tmp_path / "typed.csv"
    assert study.locate("written.csv") == tmp_path / "study/written.csv"


def test_arrays_and_other_collections_from_python_become_lists():
    grid = {"a": np.logspace(0, 1, 2), "b": {"y", "x"}, "c": (n for n in range(2)), "d": [np.int64(3)]}
    study = load_study({"workload": "t.py:f", "grid": grid})
    assert yaml.dump(study.raw["grid"]) == "a: [1.0, 10.0]\nb: [x, y]\nc: [0, 1]\nd: [3]\n"


TEXT_BOMB = f"a: &a {'x' * 10_000}\nb: &b [{'*a, ' * 500}]\nc: [{'*b, ' * 500}]"
BOMB = "a0: &a0 [1, 1]\n" + "".join(f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]\n" for n in range(1, 30))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (BASE + "seed: 3", "unknown key 'seed'; did you mean 'seeds'"),
        (BASE + "resources: {gpu: 1}", "unknown key 'resources.gpu'; did you mean 'gpus'"),
        ("stages: [{name: a, worklaod: t.py:f}]", "did you mean 'workload'"),
        (BASE + "grid: {}", "grid is empty"),
        (BASE + "grid: {lr: []}", "grid.lr is empty"),
        (BASE + "grid:", "grid is empty"),
        (BASE + "grid: {lr: 3}", "grid.lr: should be a valid list"),
        (BASE + "seeds: 0", "seeds: should be greater than or equal to 1"),
        (BASE + "seeds: [1, 1]", "listed twice"),
        (BASE + "metrics: {loss: low}", "metrics.loss: should be 'min' or 'max'"),
        (BASE + "name: runs", "can't name a study"),
        (BASE + "seeds: 1\nseeds: 2", "line 3: found duplicate key"),
        (BASE + "config:\n\tlr: 1", "line 3"),
        (BASE + "config: !!python/object/apply:os.getcwd []", "constructor"),
        (BASE + "search: {trials: 2, space: {a: [1]}}", "'search.objective' is missing"),
        (
            BASE + "search: {trials: 2, objective: {l: min}, space: {a: {low: 0, high: 1, log: true}}}",
            "above 0",
        ),
        (
            BASE + "search: {trials: 2, objective: {l: min}, space: {a: [0, false]}}",
            "a: two choices are equal",
        ),
        (BASE + "config: {a: !!bool maybe}", "can't be read as YAML: 'maybe'"),
        (BASE + "config: {a: \x00}", "unacceptable character"),
        (BASE + "---\n", "line 2: found another document"),
        ("seeds: 2", "either `workload` or `stages`"),
        ("", "should hold keys"),
        ("extends: mine.yaml", "circle"),
        ("a: &a [*a]", "contains itself"),
        pytest.param(BOMB, "limit of 500,000 values", id="alias bomb"),
        pytest.param(TEXT_BOMB, "limit of 500,000 values", id="alias bomb of text"),
        pytest.param("a: " + "[" * 5000, "nested too deeply", id="deep"),
        pytest.param("# " + "x" * 2**20, "limit of 1 MB", id="large"),
    ],
)
def test_bad_files_get_one_line_with_the_cause(tmp_path, text, message):
    with pytest.raises(InputError, match=message) as error:
        load(tmp_path, text)
    assert "\n" not in str(error.value)


def test_a_misspelt_preset_gets_the_nearest():
    with pytest.raises(InputError, match="did you mean 'quickstart'"):
        load_study("quikstart")


@pytest.mark.parametrize("name", presets())
def test_each_preset_plans_and_fits_the_schema(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "stripped.gz").touch()
    session = Session(load_study(name), Store(tmp_path))
    assert session.has_work
    assert session.plan.study.spec.description
    jsonschema.validate(read_study_file(presets()[name]), study_schema())


def test_the_schema_refuses_a_misspelt_built_in_setting():
    with pytest.raises(jsonschema.ValidationError, match="layer"):
        jsonschema.validate({"workload": "sequences", "config": {"model": {"layer": 2}}}, study_schema())
