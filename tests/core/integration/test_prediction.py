import json
import shutil

import pytest

from core.errors import InputError
from core.integration import scoring
from core.integration.decoding import Candidate
from core.integration.expressions.parser import parse
from core.integration.expressions.tree import read_tokens, write_tokens
from core.integration.model import Integrator
from core.integration.prediction import evaluate, load_model, network
from core.integration.settings import Blueprint
from tests.integrators import TINY, train


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    return {"train": train(tmp_path_factory.mktemp("model"))[0].dir}


@pytest.mark.parametrize("text", ["3x^2 + 2x", "2*x + 3*x**2", "x(3x + 2)", "3x² − (−2x)"])
def test_any_spelling_of_an_integrand_gets_its_answer(folders, text):
    assert network([parse(text)], load_model(folders), beam=1) == [(parse("x^3 + x^2"), "network")]


@pytest.mark.parametrize("text", ["987x^6 + 55", "sin(x)", "(x + 1234)^9"])
def test_what_the_network_gets_wrong_or_cannot_read_has_no_answer(folders, text):
    assert network([parse(text)], load_model(folders), beam=10)[0].antiderivative is None


def scores(evaluation):
    return {name.removeprefix("data/"): (value, count) for name, value, count in evaluation.scores}


def test_a_file_is_scored_on_all_its_rows(folders, tmp_path):
    path = tmp_path / "mine.csv"
    path.write_bytes("\ufeffMine\r\nIntegrand;note\r\n2x;a\r\n\r\n-17;b\r\nsin(x);c\r\n2y +;d\r\n".encode())
    evaluation = evaluate(folders, path)
    assert scores(evaluation) == dict.fromkeys(["accuracy@1", "accuracy@3", "top1@3", "readable"], (0.5, 4))
    assert [row["antiderivative"] for row in evaluation.predictions] == ["x^2", "-17*x", None, None]
    assert [bool(row["problem"]) for row in evaluation.predictions] == [False, False, True, True]


def test_each_metric_counts_what_it_says(folders, tmp_path, monkeypatch):
    right, other_number, other_shape = ["^", "x", 2], ["^", "x", 3], ["x"]
    beams = [[right], [other_number, None, right], [other_shape, right], [None, ["+", "x"], other_number]]

    def search(model, integrands, beam, constrained):
        return [[Candidate(tokens, 0) for tokens in row[:beam]] for row in beams]

    monkeypatch.setattr(scoring, "search", search)
    (tmp_path / "four.tsv").write_text("integrand\tantiderivative\n" + "2x\tx^2\n" * 4)
    evaluation = evaluate(folders, tmp_path / "four.tsv")
    shares = {name: value for name, (value, _) in scores(evaluation).items()}
    assert shares == {"accuracy@1": 0.25, "accuracy@3": 0.75, "top1@3": 0.25, "structure": 0.5, "readable": 1}
    assert [row["rank"] for row in evaluation.predictions] == [1, 3, 2, None]


@pytest.mark.parametrize(("by_term", "share"), [(False, 0.5), (True, 1)])
def test_solved_coefficients_have_their_own_metric(by_term, share, monkeypatch):
    beams = {"* 2 x": "* 5 ^ x 2", "+ x cos x": "^ x 2", "x": "^ x 2", "cos x": "* -3 sin x"}

    def search(model, integrands, beam, constrained):
        return [[Candidate(read_tokens(beams[write_tokens(tokens)]), 0)] for tokens in integrands]

    monkeypatch.setattr(scoring, "search", search)
    model = Integrator(Blueprint(model=TINY, decode={"beams": [1], "solve": [1], "by_term": by_term}))
    hits, answers = scoring.score(model, [scoring.Question.stored(read_tokens(t), ()) for t in [*beams][:2]])
    assert {name: sum(marks) / 2 for name, marks in hits.items()} == {"accuracy@1": 0, "solved@1": share}
    assert (answers[0].verified, answers[0].rank) == (parse("x^2"), None)


def test_a_damaged_model_is_refused(folders, tmp_path):
    folder = shutil.copytree(folders["train"], tmp_path / "copy")
    content = json.loads((folder / "config.json").read_text())
    content["config"]["encoding"] = "roman"
    (folder / "config.json").write_text(json.dumps(content))
    with pytest.raises(InputError, match=r"damaged.*roman"):
        load_model({"train": folder})
    with pytest.raises(InputError, match="not an integrator"):
        load_model({"pretrain": folder})
