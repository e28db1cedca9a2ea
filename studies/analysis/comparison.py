"""`compare`: each arm against the baseline, paired by seed."""

from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import groupby

from core.errors import InputError
from studies.analysis import contrasts, designs, diagnosis, numerals, wording
from studies.analysis.answer import Answer, Row
from studies.analysis.contrasts import Contrast
from studies.analysis.labels import Labels, format_of
from studies.analysis.scores import Scores, Selection, choose
from studies.analysis.sheet import Cell, Sheet

COLUMNS = {"arm": "string", "baseline": "string"} | contrasts.COLUMNS | {"across": "string"}
HEADER = ["difference", "adjusted p", "n", "verdict"]


def compare(scores: Scores, selection: Selection, baseline: str | None = None) -> Answer:
    baseline = _baseline(scores, baseline)
    chosen = dict.fromkeys(arm.within(scores.manifest.across) for arm in scores.arms(selection))
    others = [name for name in chosen if name != baseline]
    pairs = _pairs(scores, others, baseline)
    rows = contrasts.judge(scores, pairs, scores.tested_metrics(selection))
    return Answer(COLUMNS, rows, partial(_sheets, scores, selection, baseline, pairs, rows))


def _baseline(scores: Scores, given: str | None) -> str:
    """Its name within a problem."""
    manifest = scores.manifest
    if given is None or given in scores.place:
        name = given or manifest.baseline
        return manifest.arms[scores.place[name]].within(manifest.across) if name in scores.place else name
    names = list(dict.fromkeys(name for arms in scores.problems.values() for name in arms))
    if choose([given], names, "arm") != [given]:
        raise InputError(f"the baseline must be one arm's whole name, not {given!r}")
    return given


def _pairs(scores: Scores, others: Sequence[str], baseline: str) -> list[Contrast]:
    """Within each problem, and then averaged over them."""
    pairs = []
    for name in others:
        groups = {
            problem: [arms[name], arms[baseline]]
            for problem, arms in scores.problems.items()
            if name in arms and baseline in arms
        }
        labels = {"arm": name, "baseline": baseline}
        pairs += [Contrast(labels | {"across": problem}, [group]) for problem, group in groups.items()]
        if len(groups) > 1:
            pairs.append(Contrast(labels | {"across": None}, list(groups.values())))
    return pairs


def seeds_wanted(scores: Scores) -> dict[str, int]:
    """For the next round: how many seeds in all, for each arm that is to get more."""
    manifest, counts = scores.manifest, scores.planned.sum(axis=1)
    if diagnosis.ignores_the_seed(scores):
        return {}
    rows = compare(scores, Selection()).rows
    if manifest.design == "cumulative":
        rows += contrasts.judge(scores, designs.contrasts(manifest), scores.tested_metrics(Selection()))
    looks, wanted = [look * (manifest.folds or 1) for look in manifest.looks], dict[str, int]()
    for row in (row for row in rows if row["open"]):
        places = [at for group in row["contrast"].groups for at in group]
        count = looks[bisect_right(looks, counts[places].min())]
        for name in (manifest.arms[at].name for at in places if counts[at] < count):
            wanted[name] = max(wanted.get(name, 0), count)
    return wanted


def _sheets(
    scores: Scores, selection: Selection, baseline: str, pairs: list[Contrast], rows: list[Row]
) -> list[Sheet]:
    manifest, labels = scores.manifest, Labels(scores.manifest.labels)
    pairing = f", paired by {scores.unit}" if manifest.paired else ""
    title = f"{manifest.name}: each arm minus {labels(baseline)}{pairing}, ± adjusted 95% interval"
    notes = family_notes(scores, selection, rows)
    if not any(baseline in arms for arms in scores.problems.values()):
        notes = [f"The search for {baseline} hasn't finished, so there is no baseline yet."]
    elif not pairs:
        notes = ["There is no other arm to compare it with."]
    elif left_out := len(pairs) * len(scores.tested_metrics(selection)) - len(rows):
        notes.append(
            f"Left out, since one of the two arms lacks the metric: {wording.count(left_out, 'row')}."
        )
    across = [manifest.across] if manifest.across else []
    lines = [
        [Cell(row["arm"]), *(Cell(labels(row["across"] or "mean")) for _ in across), *own]
        for row, own in zip(rows, cells(scores, rows), strict=True)
    ]
    groups = headings(rows, lambda row: wording.with_arrow(row["metric"], scores.direction(row["metric"])))
    return [labels.applied(Sheet(["arm", *map(labels, across), *HEADER], lines, title, notes, groups))]


def cells(scores: Scores, rows: Sequence[Row]) -> Iterator[list[Cell]]:
    """Each row's cells under `HEADER`. A metric's differences have one precision."""
    for metric, group in groupby(rows, lambda row: row["metric"]):
        own = list(group)
        margins = [wording.margin_of(row) for row in own]
        numeral = numerals.for_column(
            (row["delta"] for row in own), margins, format_of(scores.manifest, metric)
        )
        for row, margin in zip(own, margins, strict=True):
            remarks = "; ".join(filter(None, [row["reason"], wording.absences(row)]))
            yield [
                Cell(numeral(row["delta"], margin, signed=True), number=True),
                Cell(wording.p_value(row["p_adjusted"]), number=True),
                Cell(str(row["n"]), number=True),
                Cell(f"{row['verdict']} ({remarks})" if remarks else row["verdict"]),
            ]


def headings(rows: Sequence[Row], heading: Callable[[Row], str]) -> dict[int, str]:
    """Where each metric's rows start."""
    return {
        at: heading(row) for at, row in enumerate(rows) if not at or rows[at - 1]["metric"] != row["metric"]
    }


def method(scores: Scores, rows: Sequence[Row]) -> str:
    """How the rows were tested, in a sentence that a paper can quote. Empty where none was."""
    manifest = scores.manifest
    if not (tests := sum(row["p"] is not None for row in rows)):
        return ""
    pairing = f"paired by {scores.unit}" if manifest.paired else "unpaired"
    parts = [f"Moderated t-tests (Smyth 2004), {pairing}, with seed noise pooled robustly across arms"]
    if manifest.folds:
        parts.append("corrected for overlapping folds (Nadeau and Bengio 2003)")
    if len(looks := manifest.looks) > 1:
        parts.append(f"with Pocock's (1977) bounds for {len(looks)} looks at {looks[0]} to {looks[-1]} seeds")
    if tests > 1:
        parts.append(f"p-values and intervals adjusted over {tests:,} tests (Benjamini-Hochberg)")
    return "; ".join(parts) + "."


def _advice(scores: Scores, rows: Sequence[Row]) -> Iterator[str]:
    short = [
        row for row in rows if row["verdict"] == "unresolved" and row["p"] is not None and not row["open"]
    ]
    if not short:
        return
    yield "~N seeds: about how many in all would settle it, if it is as large as it looks."
    if looks := scores.manifest.looks:
        yield f"Those rows stopped at the `max` of {looks[-1]} seeds, or since that many were unlikely to do."
    if line := more_seeds(scores, short):
        yield f"{line} adds seeds only to the arms that need them."


def more_seeds(scores: Scores, rows: Sequence[Row]) -> str:
    """The line of a study file that would settle the nearest of these rows, where it can take one."""
    if scores.manifest.looks or scores.manifest.searches or scores.manifest.imported:
        return ""
    given = max(int(scores.planned.sum(axis=1).max()) // (scores.manifest.folds or 1), 2)
    needed = min((row["seeds_needed"] for row in rows if row["seeds_needed"]), default=0)
    return f"`seeds: {{min: {given}, max: {max(min(2 * needed, 100), 2 * given, 20)}}}`"


def family_notes(scores: Scores, selection: Selection, rows: list[Row]) -> list[str]:
    """How the rows were tested, and what else a reader must know to trust them."""
    tests = sum(row["p"] is not None for row in rows)
    notes = [*filter(None, [method(scores, rows)]), *_advice(scores, rows)]
    if tests and scores.primary and not selection.metrics and len(scores.primary) < len(scores.metrics):
        notes.append("Only the primary metrics are tested.")
    equivalent = dict.fromkeys(row["metric"] for row in rows if row["verdict"] == "equivalent")
    if margins := [f"±{scores.margin(metric):g} on {metric}" for metric in equivalent]:
        notes.append(f"Equivalent: the whole interval lies within {wording.listing(margins)}.")
    if selection.metrics or selection.arms:
        notes.append("The adjustment covers only the rows chosen: choose them before you look.")
    elif scores.manifest.primary and not scores.primary and rows:
        notes.append("No metric named in `primary` has a result, so all the others are tested.")
    elif tests > 20 and not scores.primary:
        notes.append("So many tests hide real effects. `primary: [METRIC]` in the study file narrows them.")
    if vague := sorted({row["metric"] for row in rows if row["verdict"] in ("higher", "lower")}):
        notes.append(f"For better or worse, give a direction under `metrics:` to {wording.listing(vague)}.")
    return [*notes, *scores.cautions]
