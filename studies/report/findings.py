"""What a study found, in sentences. Each claims no more than its test does."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from studies.analysis import comparison, numerals, wording
from studies.analysis.answer import Row
from studies.analysis.labels import Labels, format_of
from studies.analysis.scores import Scores
from studies.analysis.searches import SearchSummary

MOST_METRICS = 6
MOST_NAMED = 3


def findings(
    scores: Scores, compared: Sequence[Row], effects: Sequence[Row], searched: Sequence[SearchSummary]
) -> list[str]:
    compared, effects = (
        _as_shown(scores, compared),
        _as_shown(scores, [r for r in effects if r["significant"]]),
    )
    return [
        *_differences(scores, compared),
        *_effects(effects),
        *(_search(search, scores) for search in searched if search.front),
        *_gaps(scores),
        *scores.cautions,
    ]


def _as_shown(scores: Scores, rows: Sequence[Row]) -> list[Row]:
    """With labels for names, and each metric's format."""
    labels, names = Labels(scores.manifest.labels), ("arm", "baseline", "term", "metric", "across")
    return [
        row
        | {key: labels(row[key]) for key in names if scores.manifest.labels and row.get(key)}
        | {"format": format_of(scores.manifest, row["metric"])}
        for row in rows
    ]


def _size(row: Row) -> str:
    margin = wording.margin_of(row)
    numeral = numerals.for_column([row["delta"]], [margin], row["format"])
    return numeral(row["delta"], margin, signed=True).replace(" ", "\N{NO-BREAK SPACE}")


def _by(rows: Sequence[Row], *keys: str) -> dict[tuple, list[Row]]:
    groups = defaultdict(list)
    for row in rows:
        groups[tuple(row[key] for key in keys)].append(row)
    return groups


def _named(rows: Sequence[Row], name: str) -> str:
    return wording.listing([f"“{row[name]}”{_where(row)} ({_size(row)})" for row in rows], MOST_NAMED)


def _where(row: Row) -> str:
    return f" for {row['across']}" if row.get("across") else ""


def _with_metrics(rows: Sequence[Row]) -> str:
    named = [f"“{row['arm']}”{_where(row)} on {row['metric']} ({_size(row)})" for row in rows]
    return wording.listing(named, MOST_NAMED)


def _differences(scores: Scores, rows: Sequence[Row]) -> Iterator[str]:
    if not rows:
        return
    baseline = f"the baseline, “{rows[0]['baseline']}”"
    if all(row["n"] < 2 for row in rows):
        yield f"No arm has two seeds in common with {baseline}, so no difference can be told from noise."
        return
    clear = [row for row in rows if row["significant"]]
    if clear:
        verb = "stands" if len(clear) == 1 else "stand"
        yield f"{len(clear):,} of {len(rows):,} differences from {baseline}, {verb} clear of the seed noise."
    elif any(row["verdict"] == "unresolved" for row in rows):
        yield f"No arm can be told from {baseline}. That doesn't show them to be equal."
    by_metric = _by([row for row in rows if row["significant"] or row["verdict"] == "equivalent"], "metric")
    for (metric,), found in list(by_metric.items())[:MOST_METRICS]:
        verdicts = _by(sorted(found, key=lambda row: -abs(row["delta"])), "verdict")
        parts = [
            f"{_named(group, 'arm')} {'is' if len(group) == 1 else 'are'} {verdict}"
            for (verdict,), group in verdicts.items()
        ]
        yield f"On {metric}, {'; '.join(parts)}."
    if len(by_metric) > MOST_METRICS:
        rest = [metric for (metric,) in by_metric][MOST_METRICS:]
        yield f"There are more verdicts on {wording.listing(rest)}."
    untested = [row for row in rows if row["p"] is None and row["delta"]]
    if exact := [row for row in untested if row["verdict"] == "exact"]:
        yield f"These differences don't change with the seed: {_with_metrics(exact)}."
    if tied := [row for row in untested if row["tied"] and row["verdict"] == "unresolved"]:
        yield f"The same difference in every seed allows no test: {_with_metrics(tied)}."
    if flattered := [row for row in untested if row["flattered"]]:
        yield f"Lost seeds leave no verdict for {_with_metrics(flattered)}."
    if within_reach := [row for row in rows if row["seeds_needed"]]:
        row = min(within_reach, key=lambda row: row["p"])
        line = comparison.more_seeds(scores, [row])
        yield (
            f"The nearest unresolved difference is that of {_with_metrics([row])}. "
            f"About {row['seeds_needed']} seeds would settle it, if it is as large as it looks."
            + (f" With {line.strip('`')}, only the arms that need more get them." if line else "")
        )


def _effects(rows: Sequence[Row]) -> Iterator[str]:
    """A component's removal is left out here: it is a difference from the baseline."""
    openings = {
        "main": "The clear main effects on {}",
        "interaction": "The clear interactions on {}",
        "addition": "The clear additions for {}",
        "shapley": "The clear Shapley values for {}",
    }
    groups = _by([row for row in rows if row["kind"] in openings], "kind", "metric")
    for (kind, metric), found in list(groups.items())[:MOST_METRICS]:
        yield f"{openings[kind].format(metric)}: {_named(found, 'term')}."


def _search(search: SearchSummary, scores: Scores) -> str:
    trials = f"{wording.count(len(search.trials), 'trial')} ({search.tally})"
    if len(search.objectives) > 1:
        return f"The search for “{search.arm}” has {len(search.front)} of its {trials} on the Pareto front."
    winners = {arm.trial for arm in scores.manifest.arms if arm.name == search.arm}
    winner = next(
        (trial for trial in search.trials if trial.number in winners and trial.state == "done"), None
    )
    best, verb = (winner, "chose") if winner else (search.front[0], "is led by")
    settings = ", ".join(f"{key} = {wording.setting(value)}" for key, value in best.params.items())
    sentence = f"Of {trials}, the search for “{search.arm}” {verb} trial-{best.number} ({settings})."
    (shares,) = search.importances.values()
    leading = [key for key, share in shares.items() if share > 0.8 * max(shares.values())]
    return sentence + f" What mattered most is {wording.listing(leading)}." * (len(leading) < len(shares))


def _gaps(scores: Scores) -> Iterator[str]:
    shown = [arm.role == "arm" for arm in scores.manifest.arms]
    total, failed = scores.planned[shown].sum(), scores.failed[shown].sum()
    if failed:
        diverged = scores.diverged[shown].sum()
        how = "diverged" if diverged == failed else "failed or diverged" if diverged else "failed"
        yield f"{failed:,} of the arms' {total:,} seeds {how}. Their means rest on the survivors."
    if waiting := scores.unfinished[shown].sum() - failed:
        yield f"The study is unfinished: {waiting:,} of the arms' {total:,} seeds have yet to end."
