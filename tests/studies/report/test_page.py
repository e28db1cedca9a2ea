import re
from itertools import product

import numpy as np
import optuna
import pytest
from ruamel.yaml import YAML

from studies.analysis import searches
from studies.analysis.curves import Band
from studies.report import panels
from studies.report.page import render
from studies.store.manifest import Arm, Provenance
from tests import papers
from tests.browser import chromium, console_errors, hidden_sideways, set_width
from tests.stores import write_study

NAMES = ["<script>", "a_b%c&", "=1+1", 'x"; DROP', "../x", "_$a^$</svg>"]
SPEC = {"name": "</title><script>", "variants": {"plain": {}, "big": {"model.ff": 4000}}}


@pytest.fixture(scope="module")
def page(tmp_path_factory):
    rng, grid = np.random.default_rng(0), {"<b>": NAMES[:3], "size": [1, 2]}
    cells = [dict(zip(grid, cell, strict=True)) for cell in product(*grid.values())]
    arms = [Arm(name=name, grid=cell, seeds=[0, 1, 2]) for name, cell in zip(NAMES, cells, strict=True)]
    scores = {a.name: {s: {"<script>": rng.normal(a.grid["size"], 0.01)} for s in a.seeds} for a in arms}
    scores["../x"][2] = "ValueError: <img src=x>"
    curves = {
        (a, s): [(t, "a_b%c&", rng.random() + 50 / t) for t in range(1, 40)] for a in scores for s in range(3)
    }
    manifest = {"grid": grid, "directions": {"<script>": "max"}, "spec": SPEC}
    provenance = Provenance(
        versions={"torch": "2.13"}, git_commit="c0ffee", data_hashes={"train.csv": "d16e57"}
    )
    path = tmp_path_factory.mktemp("store")
    return render(
        write_study(path, "<i>", scores, curves, arms=arms, provenance=provenance, **manifest), "<i>"
    )


def test_the_findings_name_what_was_planted(page):
    findings = page[page.index('id="findings"') : page.index('id="results"')]
    assert "3 of 5 differences" in findings
    assert "are better" in findings
    assert "size: 2 vs 1" in findings
    assert "1 of the arms" in findings


def test_the_page_refers_to_nothing_outside_itself(page):
    assert all(target.startswith(("#", "data:")) for target in re.findall(r'(?:href|src)="([^"]*)"', page))
    assert "<script" not in page


def test_in_a_browser_all_is_drawn_and_names_are_text(page, tmp_path):
    (tmp_path / "report.html").write_text(page)
    with chromium() as browser:
        browser.get((tmp_path / "report.html").as_uri())
        assert console_errors(browser) == []

        def find(selector):
            return browser.find_elements("css selector", selector)

        assert not find("script, img, h1 i")
        assert [cell.text for cell in find("#results td:first-child")] == NAMES
        assert set(NAMES[1:]) <= {
            label.text.removesuffix(" (1 failed)") for label in find("#differences svg text")
        }
        for section in ("differences", "grid", "curves"):
            assert find(f"#{section} svg")[0].size["height"] > 100
        assert "ValueError: <img src=x>" in find("#failures")[0].text
        assert all(
            fact in find("#repeat")[0].text for fact in ("torch 2.13", "c0ffee", "d16e57", "cpu on test")
        )
        spec = YAML(typ="safe").load(find("#repeat pre")[0].text)
        assert spec == SPEC
        assert list(spec["variants"]) == ["plain", "big"]


@pytest.mark.parametrize(
    ("outcome", "sentence"),
    [(None, "unfinished"), ("crash", "seeds failed"), ({"loss": 1.0}, "two seeds in common")],
)
def test_a_study_with_little_to_show_says_so(tmp_path, outcome, sentence):
    curves = {("a", 0): [(0, "loss", float("nan"))], ("b", 0): [(0, "other", 1.0)]}
    assert sentence in render(write_study(tmp_path, "s", {"a": {0: outcome}, "b": {0: outcome}}, curves), "s")


def test_a_search_gets_its_history_importances_and_front(tmp_path, monkeypatch):
    def objectives(trial):
        rate = trial.suggest_float("rate", 1e-5, 1, log=True)
        return rate, rate + (trial.suggest_categorical("kind", ["<b>", None]) is None)

    study = optuna.create_study(directions=["minimize", "maximize"], sampler=optuna.samplers.RandomSampler(0))
    study.optimize(objectives, n_trials=12)
    monkeypatch.setattr(searches, "load", lambda *_: [searches.describe("best", study)])
    page = render(write_study(tmp_path, "s", {"best": {0: {"loss": 1.0}}}), "s")
    for title in ("Pareto front in blue", "best so far", "What mattered to", "Trials by kind"):
        assert title in page


def test_many_arms_with_no_results_yet(tmp_path):
    scores = {f"arm-{number}": {0: None} for number in range(11)}
    assert "unfinished" in render(write_study(tmp_path, "s", scores), "s")


def test_every_stage_gets_a_curve_and_none_is_drawn_twice():
    def bands(steps, level):
        return {"red": Band(np.arange(steps), np.full(steps, level), np.zeros(steps), np.ones(steps))}

    curves = {
        ("finetune", "loss"): bands(3, 1.0),
        ("finetune", "task/loss"): bands(3, 1.0),
        ("finetune", "task/valid"): bands(3, 2.0),
        ("pretrain", "pretrain/task/loss"): bands(9, 3.0),
    }
    assert panels.rank_curves(curves, []) == [
        ("pretrain", "pretrain/task/loss"),
        ("finetune", "loss"),
        ("finetune", "task/valid"),
    ]


def test_a_search_with_early_stopping_shows_every_trial_and_what_it_cost(tmp_path):
    page = render(papers.write_search(tmp_path), "search")
    assert len(re.findall(r'class="name">trial-\d+', page[page.index('id="search-1"') :])) == 18
    assert (page.count("pruned at 2"), page.count("pruned at 6")) == (12, 4)
    assert "mattered most is lr" in page
    assert "10.0 s in all" in page


def test_without_importances_a_note_says_why():
    study = optuna.create_study()
    study.optimize(lambda trial: trial.suggest_float("x", 0, 1), n_trials=2)
    assert "need 5 trials" in searches.trial_sheet(searches.describe("best", study)).notes[-1]


@pytest.mark.parametrize("width", [1280, 390])
def test_nothing_is_cut_off_or_covered(tmp_path, width):
    (tmp_path / "report.html").write_text(render(papers.write_ablation(tmp_path), "ablation"))
    with chromium() as browser:
        set_width(browser, width)
        browser.get((tmp_path / "report.html").as_uri())
        assert hidden_sideways(browser) == []
        assert "<0.001" in browser.find_element("css selector", "#differences table").text
        for drawing in browser.find_elements("css selector", "figure svg"):
            plot, legend = (drawing.find_element("id", part).rect for part in ("axes_1", "legend_1"))
            assert plot["width"] > 300
            assert plot["y"] + plot["height"] <= legend["y"] + 1
