import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from core.errors import InputError
from studies.plan.designs import expand
from studies.spec.model import StudySpec


def design(**keys):
    return expand(StudySpec(name="s", workload="t.py:f", **keys), dict, 1)


def test_designs_combine_as_a_product():
    found = design(
        config={"tasks": ["a", "b"], "model": {"ff": 1}},
        variants={"plain": {}, "wide": {"model.ff": 4}},
        grid={"model.layers": [2, 4]},
        leave_one_out="tasks",
    )
    assert len(found.arms) == 12
    assert found.baseline == "plain,model.layers=2,all"
    assert found.configs["wide,model.layers=4,without-a"] == {"tasks": ["b"], "model": {"ff": 4, "layers": 4}}


@pytest.mark.parametrize(
    ("name", "arms"),
    [
        ("leave_one_out", {"without-a": "bc", "without-b": "ac", "without-c": "ab"}),
        ("only_one", {"only-a": "a", "only-b": "b", "only-c": "c"}),
        ("factorial", {"a+b": "ab", "a+c": "ac", "b+c": "bc", "a": "a", "b": "b", "c": "c"}),
    ],
)
def test_ablations_of_a_list(name, arms):
    found = design(config={"parts": ["a", "b", "c"]}, **{name: "parts"})
    assert {arm: "".join(config["parts"]) for arm, config in found.configs.items()} == {"all": "abc"} | arms
    assert found.baseline == "all"


def test_named_components_are_removed_by_their_overrides():
    components = {"dropout": {"p": 0}, "norm": {"model.norm": None}}
    found = design(config={"p": 0.1, "model": {"norm": "layer"}}, leave_one_out=components)
    assert found.configs["without-dropout"] == {"p": 0, "model": {"norm": "layer"}}
    assert found.configs["without-norm"] == {"p": 0.1, "model": {"norm": None}}


def test_designs_may_each_set_their_own_keys_within_one_mapping():
    found = design(variants={"wide": {"model": {"ff": 4}}}, leave_one_out={"norm": {"model": {"norm": None}}})
    assert found.configs["wide,without-norm"] == found.arms[1].settings == {"model": {"ff": 4, "norm": None}}


def test_exclude_drops_cells():
    found = design(grid={"a": [1, 2, 3], "b": ["x", "y"]}, exclude=[{"a": [2, 3], "b": "y"}, {"a": 1}])
    assert list(found.configs) == ["a=2,b=x", "a=3,b=x"]


@settings(max_examples=40, derandomize=True, deadline=None)
@given(
    st.dictionaries(
        st.sampled_from(["a", "b.c", "b.d"]), st.sets(st.integers(), min_size=1, max_size=3), min_size=1
    )
)
def test_each_cell_of_a_grid_is_one_distinct_arm(grid):
    found = design(grid={key: list(values) for key, values in grid.items()})
    assert len({repr(config) for config in found.configs.values()}) == math.prod(map(len, grid.values()))


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"grid": {f"k{n}": list(range(10)) for n in range(30)}}, "the limit is 100,000"),
        ({"config": {"p": list(range(200))}, "factorial": "p"}, "the limit is 100,000"),
        ({"grid": {"a": [1, 1]}}, "two arms would be named 'a=1'"),
        ({"grid": {"a": [1]}, "exclude": [{"a": 1}]}, "leaves the grid empty"),
        ({"grid": {"rate": [1]}, "exclude": [{"rat": 1}]}, "did you mean 'rate'"),
        ({"grid": {"a": [1]}, "variants": {"v": {"a": 2}}}, "both variants and grid set 'a'"),
        ({"grid": {"a.b": [1]}, "variants": {"v": {"a": {"b": 2}}}}, "both variants and grid set 'a.b'"),
        ({"grid": {"a": [None]}, "variants": {"v": {"a": {"b": 2}}}}, "both variants and grid set 'a'"),
        ({"grid": {"a.b": [1]}, "config": {"a": 3}}, "'a' is 3"),
        ({"leave_one_out": "tasks"}, "should be a list"),
        ({"grid": {"a": [1]}, "baseline": "a=2"}, "did you mean 'a=1'"),
    ],
)
def test_senseless_designs_are_refused(keys, message):
    with pytest.raises(InputError, match=message):
        design(**keys)
