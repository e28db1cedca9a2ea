"""`compare`: each arm against the baseline, paired by seed."""

from collections.abc import Callable, Sequence
from functools import partial

from core.errors import InputError
from studies.analysis import contrasts, wording
from studies.analysis.answer import Answer, Row
from studies.analysis.contrasts import Contrast
from studies.analysis.scores import Scores, Selection, choose
from studies.analysis.sheet import Cell, Sheet

COLUMNS = {"arm": "string", "baseline": "string"} | contrasts.COLUMNS
HEADER = ["difference", "adjusted p", "n", "verdict"]


def compare(scores: Scores, selection: Selection, baseline: str | None = None) -> Answer:
    if baseline is None:
        baseline = scores.manifest.baseline
    elif choose([baseline], list(scores.place), "arm") != [baseline]:
        raise InputError(f"the baseline must be one arm's whole name, not {baseline!r}")
    others = [arm.name for arm in scores.arms(selection) if arm.name != baseline]
    pairs = [
        Contrast({"arm": arm, "baseline": baseline}, [[scores.place[arm], scores.place[baseline]]])
        for arm in (others if baseline in scores.place else [])
    ]
    rows = contrasts.judge(scores, pairs, scores.tested_metrics(selection))
    return Answer(COLUMNS, rows, partial(_sheets, scores, selection, baseline, others, rows))


def _sheets(
    scores: Scores, selection: Selection, baseline: str, others: list[str], rows: list[Row]
) -> list[Sheet]:
    title = f"{scores.manifest.name}: each arm minus {baseline}, paired by seed, ± 95% interval"
    notes = family_notes(scores, selection, rows)
    if baseline not in scores.place:
        notes = [f"The search for {baseline} hasn't finished, so there is no baseline yet."]
    elif not others:
        notes = ["There is no other arm to compare it with."]
    elif left_out := len(others) * len(scores.tested_metrics(selection)) - len(rows):
        notes.append(
            f"Left out, since one of the two arms lacks the metric: {wording.count(left_out, 'row')}."
        )
    lines = [[Cell(row["arm"]), *cells(row)] for row in rows]
    groups = headings(rows, lambda row: wording.with_arrow(row["metric"], scores.direction(row["metric"])))
    return [Sheet(["arm", *HEADER], lines, title, notes, groups)]


def cells(row: Row) -> list[Cell]:
    """The cells under `HEADER`."""
    remarks = "; ".join(filter(None, [row["reason"], wording.absences(row)]))
    return [
        Cell(wording.figure(row["delta"], wording.margin_of(row), signed=True), number=True),
        Cell(wording.p_value(row["p_adjusted"]), number=True),
        Cell(str(row["n"]), number=True),
        Cell(f"{row['verdict']} ({remarks})" if remarks else row["verdict"]),
    ]


def headings(rows: Sequence[Row], heading: Callable[[Row], str]) -> dict[int, str]:
    """Where each metric's rows start."""
    return {
        at: heading(row) for at, row in enumerate(rows) if not at or rows[at - 1]["metric"] != row["metric"]
    }


def family_notes(scores: Scores, selection: Selection, rows: list[Row]) -> list[str]:
    """What the p-values were adjusted over, and what else a reader must know to trust them."""
    notes = []
    if any(row["p"] is not None and not row["significant"] for row in rows):
        notes.append("~N seeds: about how many in all would settle it, if it is as large as it looks.")
    if tests := sum(row["p"] is not None for row in rows):
        scope = ", on the primary metrics" if scores.primary and not selection.metrics else ""
        notes.append(f"Benjamini-Hochberg over {wording.count(tests, 'paired t-test')}{scope}.")
    if selection.metrics or selection.arms:
        notes.append("The adjustment covers only the rows chosen: choose them before you look.")
    elif scores.manifest.primary and not scores.primary and rows:
        notes.append("No metric named in `primary` has a result, so all the others are tested.")
    elif tests > 20 and not scores.primary:
        notes.append("So many tests hide real effects. `primary: [METRIC]` in the study file narrows them.")
    if vague := sorted({row["metric"] for row in rows if row["verdict"] in ("higher", "lower")}):
        notes.append(f"For better or worse, give a direction under `metrics:` to {wording.listing(vague)}.")
    return [*notes, *scores.cautions]
