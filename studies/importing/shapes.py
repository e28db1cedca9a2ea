"""A table as people keep it, brought into one shape: only runs in its rows, and no run across its columns."""

import ast
import re
from collections import Counter
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from studies.analysis import wording
from studies.importing import names, numbers
from studies.importing.cells import Cells
from studies.spec.keys import flattened

SURE_SUMMARY = (
    r"(grand )?totals?|standard (deviation|error)|std?\.? ?(dev|err)\w*|[^,]* ?(±|\+/-) ?(sd|std|se)"
)
SUMMARY = (
    rf"^({SURE_SUMMARY}|mean|average|avg|median|min(imum)?|max(imum)?|sum|count|std|sd|sem?|var(iance)?)\W*$"
)
"""Most of these could name an arm as well, as with kinds of pooling."""
CHART = re.compile(r"(?P<name>.+) - (?P<metric>.+?)(?P<bound>__MIN|__MAX)?")
SEED_COLUMN = re.compile(r"(seed|run|rep|trial)[\W_]?\d+", re.IGNORECASE)


def only_runs(cells: Cells, notes: list[str]) -> Cells:
    """Without summary rows, remarks, units, and the headers of files that were joined."""
    numeric = [name for name, texts in cells.columns.items() if numbers.is_numeric(texts)]
    filled = np.stack([cells.filled(name) for name in cells.columns])
    has_digit = np.zeros(len(cells.rows), bool)
    repeats = np.zeros(len(cells.rows), int)
    for name, texts in cells.columns.items():
        repeats += _where(pc.equal(texts, name))
        if name in numeric and not has_digit.all():
            has_digit |= _where(pc.match_substring_regex(texts, r"\d"))
    is_other = 2 * repeats > len(cells.columns)
    if len(cells.columns) > 2:
        is_other |= ~has_digit & (filled.sum(axis=0) == 1) & filled[0]
    # A row of units has no number, and stands first. So might a run that failed, but that has a name.
    words = [cells.columns[name][0].as_py() or "" for name in cells.columns if name not in numeric]
    units = [cells.columns[name][:1] for name in numeric]
    is_named = any(re.search(r"\w", text) for text in words)
    is_other[0] |= not has_digit[0] and (not is_named or any(numbers.parse(u, ".")[1] == 0 for u in units))
    is_other |= _summaries(cells, numeric)
    if (left_out := np.flatnonzero(is_other)).size:
        shown = [next(filter(None, (c[row].as_py() for c in cells.columns.values()))) for row in left_out[:9]]
        listed = wording.listing([repr(text[:30]) for text in shown], 8)
        notes.append(f"Left out as no runs: {wording.count(len(left_out), 'row')}, {listed}.")
    return cells.take(np.flatnonzero(~is_other)) if left_out.size else cells


def _where(mask: pa.Array) -> np.ndarray:
    return mask.fill_null(False).to_numpy(zero_copy_only=False)


def _summaries(cells: Cells, numeric: list[str]) -> np.ndarray:
    found = np.zeros(len(cells.rows), bool)
    seed = names.having(names.SEED, cells.columns)
    for at, (name, texts) in enumerate(cells.columns.items()):
        role = names.plain(name)
        if (name in numeric and name != seed and at) or names.METRIC.fullmatch(role):
            continue
        marked = _where(pc.match_substring_regex(texts, SUMMARY, ignore_case=True))
        if not marked.any():
            continue
        counts = Counter(texts.filter(~marked).to_pylist())
        if name in numeric or name == seed or (counts and all(map(names.NUMBERED.search, map(str, counts)))):
            found |= marked
            continue
        found |= _where(pc.match_substring_regex(texts, f"^({SURE_SUMMARY})$", ignore_case=True))
        if seed:
            found |= marked & ~cells.filled(seed)
        elif counts and min(counts.values()) > 1 and len(texts.filter(marked).unique()) == marked.sum():
            found |= marked
    return found


def unfolded(cells: Cells) -> Cells:
    """W&B's charts have a column for each run and metric; a sheet may have one for each seed."""
    cells = _without_dicts(cells)
    charted = {name: match for name in cells.columns if (match := CHART.fullmatch(name))}
    if any(match["bound"] for match in charted.values()):
        cells = replace(
            cells, columns={n: c for n, c in cells.columns.items() if not _is_aside(charted.get(n))}
        )
        labels = {
            n: {"name": m["name"], "metric": m["metric"]} for n, m in charted.items() if n in cells.columns
        }
        return _stacked(cells, labels, "value")
    seeds = {name: {"run": name} for name in cells.columns if SEED_COLUMN.fullmatch(name)}
    if len(seeds) > 1:
        kept = {name: c for name, c in cells.columns.items() if not re.match(SUMMARY, name, re.IGNORECASE)}
        return _stacked(replace(cells, columns=kept), seeds, "value")
    return cells


def _is_aside(match: re.Match[str] | None) -> bool:
    return match is not None and bool(match["bound"] or match["metric"] == "_step")


def _stacked(cells: Cells, labels: dict[str, dict[str, str]], value: str) -> Cells:
    """One row for each filled cell of the labelled columns."""
    rows = {name: np.flatnonzero(cells.filled(name)) for name in labels}
    rest = replace(cells, columns={n: texts for n, texts in cells.columns.items() if n not in labels})
    stacked = rest.take(np.concatenate(list(rows.values())))
    stacked.columns[value] = pa.concat_arrays([cells.columns[name].drop_null() for name in labels])
    for key in next(iter(labels.values())):
        stacked.columns[key] = pa.concat_arrays([pa.repeat(labels[n][key], len(rows[n])) for n in labels])
    return stacked


def _without_dicts(cells: Cells) -> Cells:
    """W&B's sample code for its API writes each run's `config` and `summary` as one Python dict."""
    columns = dict(cells.columns)
    for name in ("config", "summary"):
        if name not in columns or not pc.all(pc.starts_with(columns[name], "{")).as_py():
            continue
        rows = [_dict_in(cells, row, text or "{}") for row, text in enumerate(columns.pop(name).to_pylist())]
        for key in dict.fromkeys(key for row in rows for key in row):
            texts = [None if row.get(key) is None else wording.level(row[key]) for row in rows]
            columns[f"config/{key}" if name == "config" else key] = pa.array(texts, pa.string())
    return replace(cells, columns=columns)


def _dict_in(cells: Cells, row: int, text: str) -> dict:
    try:
        return flattened(ast.literal_eval(re.sub(r"(?<=: )(nan|-?inf)(?=[,}])", r"'\1'", text)))
    except (ValueError, SyntaxError, AttributeError, TypeError):
        raise cells.error(row, f"{text[:40]!r} can't be read as a dict") from None
