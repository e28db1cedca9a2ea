"""Output as scripts print it, to curves and results."""

import itertools
import json
import math
import pprint
import tracemalloc

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from core.errors import InputError
from studies.logs.logbook import Logbook
from studies.logs.output import READ_IN_FULL, OutputReader
from studies.logs.patterns import Pattern, compiled
from studies.logs.proposals import proposal

BAR = "\r 50%|█████     | 5/10 [00:01<00:01,  4.9it/s, loss=0.3]"
seeded = settings(derandomize=True, max_examples=100, deadline=None, database=None)


def read(text, patterns=(), cuts=(), known=None, stop=()):
    data, logbook = text.encode(), Logbook(stop)
    reader = OutputReader(compiled(patterns), known or {})
    ends = [0, *sorted(cut % (len(data) + 1) for cut in cuts), len(data)]
    for start, end in itertools.pairwise(ends):
        logbook.add_all(reader.feed(data[start:end]))
    logbook.add_all(reader.feed(b"", is_last=True))
    return logbook


def curve(logbook, name):
    return [(step, value) for step, metric, value in logbook.points() if metric == name]


@pytest.mark.parametrize(
    "text",
    [
        '{"acc": 0.1}\n' + BAR + '{"acc": 0.85}\n',
        '[12:00:01][INFO] - results: {"acc": 0.85} in 3 s',
        '{"acc": 0.1} {"acc": 0.85}',
        "{'acc': 0.85}\r\n",
        "{'acc': '0.85'}",
        "{'acc': np.float64(0.85)}",
        "{'acc': tensor(0.85, device='cuda:0', grad_fn=<MeanBackward0>)}",
        "{'acc': array([0.85]), 'model': Net(3)}",
        '{\n  "name": "a } b",\n  "acc": 0.85\n}\n' + BAR,
        "{'acc': 0.85,\n 'classes': ['a',\n             'b']}\ndone\n",
        "\x1b[1m{\x1b[0m\x1b[32m'acc'\x1b[0m: \x1b[1;36m0.85\x1b[0m}\n",
        "{'broken': \n{'acc': 0.85}\n{not a dict}\n",
    ],
)
def test_a_dict_is_read_wherever_and_however_it_is_printed(text):
    assert read(text).results() == {"acc": 0.85}


def test_nothing_in_a_dict_is_evaluated(tmp_path):
    assert read(f"{{'a': open({str(tmp_path / 'made')!r}, 'w'), 'b': -1}}").results() == {"b": -1}
    assert not (tmp_path / "made").exists()


@pytest.mark.parametrize("last", ['{"loss": NaN}', '{"loss": null}', "{'loss': nan}", '{"loss": nan}'])
def test_a_last_value_that_is_no_number_is_the_result(last):
    assert math.isnan(read('{"step": 1, "loss": 0.1}\n' + last).results()["loss"])


def test_a_null_that_means_not_measured_is_passed_over():
    lines = [{"step": step, "val": value} for step, value in enumerate([None, 0.5, None])]
    assert read("\n".join(map(json.dumps, lines))).results() == {"val": 0.5}


@pytest.mark.parametrize(
    ("counters", "steps"),
    [
        ([{"epoch": 0}, {"epoch": 1}, {"epoch": 2}], [0, 1, 2]),
        ([{"epoch": 0.25}, {"epoch": 0.5}, {"epoch": 0.75}], [1, 2, 3]),
        ([{"step": 0}, {"step": 10}, {"step": 0}, {"step": 10}], [0, 10, 11, 21]),
        ([{"epoch": 0, "step": 9}, {"epoch": 1, "step": 9}], [9, 10]),
        ([{}, {}, {}], [1, 2, 3]),
    ],
)
def test_any_way_of_counting_gives_a_curve_whose_last_point_is_the_result(counters, steps):
    logbook = read("\n".join(json.dumps(count | {"loss": 9.0 - n}) for n, count in enumerate(counters)))
    assert curve(logbook, "loss") == [(step, 9.0 - n) for n, step in enumerate(steps)]
    assert logbook.results()["loss"] == curve(logbook, "loss")[-1][1]


def test_printed_options_are_no_metrics_but_a_result_beside_them_is():
    known = {"lr": 0.1, "seed": 0}
    assert read("{'lr': 0.1, 'epochs': 10, 'batch': 32}", known=known).results() == {}
    assert read("{'act': 'gelu', 'type': 'bert', 'dtype': 'float32', 'size': 8}").results() == {}
    assert read("{'lr': 0.1, 'acc': 0.9}", known=known).results() == {"lr": 0.1, "acc": 0.9}
    assert read('{"seed": 0, "mean": 2}', known=known).results() == {"seed": 0, "mean": 2}
    assert "mean" in read("{'loss': 1.0}\n{'seed': 0, 'mean': 2}", known=known).results()


def test_a_dump_of_predictions_is_passed_over_with_a_warning():
    logbook = read(json.dumps({f"item-{n}": 0.5 for n in range(6000)}) + '\n{"step": "7", "acc": 1}')
    assert logbook.points() == [(7, "acc", 1)]
    assert "taken for data" in "".join(logbook.warnings)


def test_what_comes_after_the_stopping_point_is_left_out():
    text = "\n".join(json.dumps({"step": step, "loss": 100 - step}) for step in range(0, 100, 30))
    assert read(text, stop=[("step", "max", 50)]).results() == {"loss": 40}
    assert read(text, stop=[("loss", "min", 70)]).results() == {"loss": 70}


@pytest.mark.parametrize(
    ("pattern", "line", "values"),
    [
        ("step {step}: val loss {val/loss}", "step 250: val loss 1.5e-1.", {"step": 250, "val/loss": 0.15}),
        ("loss: {loss} acc: {acc}%", "[INFO] loss:   -0.5  acc: 91.5%", {"loss": -0.5, "acc": 91.5}),
        ("Epoch {epoch}/{} {} loss={loss}", "Epoch 3/10 [12 s] loss=inf", {"epoch": 3, "loss": math.inf}),
        ("tokens {tokens}", "tokens 1,234,567", {"tokens": 1234567}),
        ("{step},{loss}", "12,0.5", {"step": 12, "loss": 0.5}),
        ("(a+b)* {{x}} {v}", "(a+b)* {x} 2", {"v": 2}),
        ("{} acc {acc}", "model 3 acc 0.5", {"acc": 0.5}),
        ("loss {loss}", "val_loss 0.3", None),
        ("loss {loss}", "loss information", None),
    ],
)
def test_a_pattern_reads_numbers_and_takes_the_rest_literally(pattern, line, values):
    assert Pattern(pattern).values(line) == values


@pytest.mark.parametrize("pattern", ["loss", "{a} {a}", "loss {loss", "{loss:.2f}"])
def test_a_bad_pattern_is_refused(pattern):
    with pytest.raises(InputError, match="read: "):
        Pattern(pattern)


def test_a_pattern_that_fits_unlike_lines_says_so():
    pattern = Pattern("loss {loss}")
    assert pattern.values("train loss 1") and not pattern.doubt
    assert pattern.values("val loss 2") and "'train' and after 'val'" in pattern.doubt


@pytest.mark.parametrize(
    ("output", "results"),
    [
        (
            "parameters: 0.8M\nstep 0: train loss 4.1, val loss 4.2\niter 9: loss 3.5, time 20.1ms\n",
            {"train_loss": 4.1, "val_loss": 4.2, "loss": 3.5, "time": 20.1},
        ),
        ("global_step=120, episodic_return=[21.]\nSPS: 900\n", {"episodic_return": 21}),
        ("[0]\ttrain-rmse:0.5\tvalid-rmse:0.6\n[1]\ttrain-rmse:0.4\tvalid-rmse:0.5\n", {"valid_rmse": 0.5}),
        ("[2027-01-05 10:00:00,123][__main__][INFO] - Test accuracy: 0.97\n", {"test_accuracy": 0.97}),
        ("Test set: Average loss: 0.0512, Accuracy: 9833/10000 (98%)\n", {"loss": 0.0512}),
        ("Epoch 2/5 - loss: 0.25 - val_acc: 0.9\n", {"loss": 0.25, "val_acc": 0.9}),
    ],
)
def test_the_proposed_line_reads_the_output_that_it_is_for(output, results):
    patterns = json.loads(proposal(output).removeprefix("read: "))
    assert read(output, patterns).results().items() >= results.items()


numbers = st.floats(allow_nan=False, allow_infinity=False)
names = st.sampled_from(["loss", "val/acc", "a b", "é"])
forms = st.sampled_from(
    [json.dumps, repr, lambda d: json.dumps(d, indent=2), lambda d: pprint.pformat(d, width=9)]
)
noise = st.sampled_from(["", BAR, "plain 1.5\n", "\n", "a {set} here\r\n", "  indented\n"])


@seeded
@given(
    st.lists(st.tuples(noise, forms, st.dictionaries(names, numbers, min_size=1)), max_size=8),
    st.lists(st.integers(0, 10_000), max_size=12),
)
def test_every_printed_point_comes_back_however_the_output_is_cut(entries, cuts):
    text = "".join(
        f"{before}{form({'step': step} | values)}\nv {step}\n"
        for step, (before, form, values) in enumerate(entries)
    )
    expected = [(step, *item) for step, (*_, values) in enumerate(entries) for item in values.items()]
    logbook = read(text, ["v {v}"], cuts)
    assert [point for point in logbook.points() if point[1] != "v"] == sorted(expected)
    assert logbook.points() == read(text, ["v {v}"]).points()


def test_a_flood_is_thinned_alike_however_it_is_cut_and_keeps_rare_lines_and_the_last():
    count = 3 * READ_IN_FULL
    text = "".join(
        f'{{"step": {step}, "loss": {step}}}\n'
        + (f'{{"step": {step}, "val": 1}}\n' if step % 997 == 0 else "")
        for step in range(count)
    )
    logbook = read(text)
    assert logbook.results()["loss"] == count - 1
    assert len(curve(logbook, "val")) == len(range(0, count, 997))
    assert READ_IN_FULL < len(curve(logbook, "loss")) < count / 2
    assert read(text, cuts=range(0, len(text), 70_001)).points() == logbook.points()


@pytest.mark.parametrize("piece", [BAR, "no end of line ", '{"never closed":\n  1,', "loss of signal\n"])
def test_memory_does_not_grow_with_the_output(piece):
    reader, chunk = OutputReader(compiled(["step {step}"]), {}), (piece * (2**18 // len(piece))).encode()
    tracemalloc.start()
    for _ in range(24):
        assert not list(reader.feed(chunk))
    held, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert held < 4 * 2**20
