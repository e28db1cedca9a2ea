"""Studies that can't answer their question are stopped before anything runs."""

import pytest

from core.errors import InputError
from studies.spec import yaml
from studies.spec.model import Dimension

SEARCH = "search: {trials: 2, objective: {v: min}, space: {p: {low: 0, high: 1}}}\n"


@pytest.fixture
def plan(lab):
    lab.write("train.py", "def train(config, run): return {'v': config['optim']['lr']}")

    def plan(text, *changes):
        lab.write("study.yaml", text if "workload:" in text else f"workload: train.py:train\n{text}")
        return lab.session(*changes).plan

    return plan


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("config: {optim: {lr: 1}}\ngrid: {optim.lrr: [1, 2]}", "'optim.lrr'.*did you mean 'optim.lr'"),
        ("config: {aug: {flip: 1}}\nleave_one_out: {aug: {aug: {}}}", "removing 'aug' changes nothing.*null"),
        ("config: {p: 0}\ncumulative: {dropout: {p: 0}}", "removing 'dropout' changes nothing"),
        ("config: {aug: {flip: 1}}\nvariants: {a: {}, b: {aug: {}}}", "`aug: {}` changes nothing"),
        ("config: {aug: {flip: 1}}\ngrid: {aug: [{}, {flip: 1}]}", "give the same 'aug'"),
        ("variants: {a: {m.x: 1}, b: {m.x: 2}}\ngrid: {m: [1, 2]}", "both variants and grid set 'm'"),
        ("variants: {a: {m.x: 1}, b: {m.x: 2}}\ngrid: {m: [p, q]}", "there is no key 'm.x'"),
        ("grid: {bn: [yes, no]}", "line 2: yes would be a text; write true"),
        ("config: {norm: None}", "write null"),
        ("grid: {shape: [(8, 8), (16, 4)]}", "YAML has no tuples"),
        (SEARCH, "write `low: 0.0`"),
        ("select: v", "`select` needs to know what is best"),
        ("across: data\ngrid: {a: [1]}", "should be a key of `grid`"),
        ("seeds: {min: 5, max: 3}", "below the `min`"),
        ("seeds: {min: 1, max: 3}", "seeds.min: should be greater than or equal to 2"),
        ("seeds: {max: 9}\nconfig: {p: 0.1}\n" + SEARCH, "give `seeds` as a count"),
        ("workload: sequences\nfolds: 5", "`folds` is for your own code"),
    ],
)
def test_it_is_refused_with_the_cause(plan, text, message):
    with pytest.raises(InputError, match=message):
        plan(text)


def test_a_setting_that_the_code_doesnt_name_is_doubted(plan, lab, caplog):
    plan("config: {dropout: 0}\ngrid: {dropout: [0, 1], optim.lr: [1]}")
    assert "varies dropout, which your code doesn't name" in caplog.text
    caplog.clear()
    lab.write("train.py", "def train(config, run): return Model(**config).fit()")
    plan("grid: {dropout: [0, 1]}")
    assert not caplog.text


def test_texts_in_quotes_names_and_commands_are_left_alone(plan):
    found = plan("workload: [echo, no, '{a}']\nvariants: {on: {a: 'no'}, off: {a: '(8, 8'}}\nbaseline: off")
    assert found.design.configs == {"on": {"a": "no"}, "off": {"a": "(8, 8"}}
    written = {"config": {"a": ["no", "None", "(8"]}}
    assert yaml.parse(yaml.dump(written), "text", lambda path: True) == written
    with pytest.raises(InputError, match="write false"):
        plan("", "config.bn=off")


def test_exclude_tells_true_from_one(plan):
    assert list(plan("grid: {a: [1, true, 2]}\nexclude: [{a: 1}]").arms) == ["a=true", "a=2"]


def test_a_range_is_real_where_the_setting_is_and_its_steps_are_as_written(plan):
    assert isinstance(plan("config: {p: 0.1}\n" + SEARCH).study.spec.search.space["p"].low, float)
    assert Dimension(low=0.0, high=1, step=0.1).exact(0.1 * 3) == 0.3


def test_a_command_takes_a_group_beside_a_key_within_it(plan):
    text = "workload: [echo, '{data}', '{data.batch}']\nvariants: {a: {data.batch: 8}}\ngrid: {data: [x]}"
    assert plan(text).design.configs == {"a,data=x": {"data": "x", "data.batch": 8}}


def test_cumulative_adds_one_component_at_a_time(plan):
    found = plan("config: {parts: [a, b]}\ncumulative: parts").design
    assert found.configs == {"none": {"parts": []}, "+a": {"parts": ["a"]}, "+b": {"parts": ["a", "b"]}}
    assert found.baseline == "none"


def test_with_across_the_baseline_needs_no_problem(plan):
    assert plan("grid: {d: [x, y], m: [1, 2]}\nacross: d\nbaseline: m=2").design.baseline == "d=x,m=2"


def test_a_margin_can_be_set_beside_a_direction(plan):
    metric = plan("metrics: {v: min}", "metrics.v.margin=0.5").study.spec.metrics["v"]
    assert (metric.direction, metric.margin) == ("min", 0.5)
