"""From settings to splits: draw or import pairs, drop repeats and held-out integrands, shuffle and divide."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import closing, suppress
from functools import partial
from itertools import count
from pathlib import Path
from random import Random
from typing import Any, NamedTuple

from core.errors import InputError
from core.files import line_error
from core.integration.corpus import elementary, polynomials, samples
from core.integration.corpus.settings import HELD_OUT, CorpusSettings, Kind
from core.integration.corpus.splits import Row, spell, write_splits
from core.integration.corpus.tables import Integral, read_integrals
from core.integration.corpus.workers import ordered_map
from core.integration.expressions.normal import NotPolynomialError, normal_form
from core.integration.expressions.tree import Expr
from core.integration.verification import verify
from core.workload import Metrics, Run

Item = tuple[str, Row]
"""A pair, after the identity that it shares with every integrand of the same value."""
Progress = Callable[[int, int], None]

PAIRS_PER_WORKER = 2000
"""A smaller share doesn't repay starting a process."""
IMPORT_CHUNK = 2000


class Generator(NamedTuple):
    draw_chunk: Callable[[str], list[Item]]
    identity: Callable[[Expr], str]
    train: int


GENERATORS: dict[Kind, Generator] = {
    "polynomial": Generator(polynomials.draw_chunk, polynomials.identity, 18_000),
    "elementary": Generator(elementary.draw_chunk, samples.identity, 1_000_000),
}


def build_stage(config: Mapping[str, Any], run: Run) -> Metrics:
    pairs, textbook = run.inputs.get("pairs"), run.inputs.get(HELD_OUT)
    settings = CorpusSettings.model_validate(config)
    write_splits(run.dir, build(settings, pairs, textbook, run.threads, run.progress))
    return {}


def build(
    settings: CorpusSettings,
    pairs: Path | None = None,
    textbook: Path | None = None,
    workers: int = 1,
    progress: Progress = lambda done, total: None,
) -> dict[str, list[Row]]:
    """The splits, which are the same for any number of workers."""
    held_out, taken = _held_out(textbook, settings) if textbook else ([], set())
    if pairs:
        splits = _imported(pairs, settings, taken, workers)
    else:
        splits = _generated(settings, taken, workers, progress)
    for name, rows in splits.items():
        if not rows:
            raise InputError(f"too few distinct pairs: none is left for the {name} split")
    return splits | ({HELD_OUT: held_out} if held_out else {})


def _generated(
    settings: CorpusSettings, taken: set[str], workers: int, progress: Progress
) -> dict[str, list[Row]]:
    generator = GENERATORS[settings.corpus]
    train = settings.train or generator.train
    total = train + settings.valid + settings.test
    seeds = (f"{settings.seed}/{chunk}" for chunk in count())
    items: dict[str, Item] = {}
    with closing(ordered_map(generator.draw_chunk, seeds, _workers_for(total, workers))) as chunks:
        for chunk in chunks:
            _admit(items, chunk, taken)
            progress(min(len(items), total), total)
            if len(items) >= total:
                splits = _divide(items.values(), settings.seed, train, settings.valid, settings.test)
                if len(splits["train"]) == train:
                    return splits
                # Other spellings of scored integrands were dropped.
                total += 2 * (train - len(splits["train"]))
    raise AssertionError("the chunks are endless")


def _workers_for(pairs: int, workers: int) -> int:
    return max(1, min(workers, pairs // PAIRS_PER_WORKER))


def _admit(items: dict[str, Item], new: Iterable[Item], taken: set[str]) -> None:
    """Keep one pair for each spelling of an integrand: the one with the shortest answer."""
    for item in new:
        identity, row = item
        known = items.get(row.integrand)
        if identity not in taken and (not known or len(row.antiderivative) < len(known[1].antiderivative)):
            items[row.integrand] = item


def _divide(
    items: Iterable[Item], seed: int, train: int | None, valid: int, test: int
) -> dict[str, list[Row]]:
    """Only the training split may hold one function in several spellings."""
    shuffled = list(items)
    Random(seed).shuffle(shuffled)
    scored: dict[str, Row] = {}
    for identity, row in shuffled:
        if len(scored) == valid + test:
            break
        scored.setdefault(identity, row)
    rows = list(scored.values())
    rest = [row for identity, row in shuffled if identity not in scored]
    return {"train": rest[:train], "valid": rows[:valid], "test": rows[valid:]}


def _held_out(path: Path, settings: CorpusSettings) -> tuple[list[Row], set[str]]:
    """The rows to score, and the identities of all the table's integrands, scored or not."""
    rows: list[Row] = []
    taken: set[str] = set()
    for integral in read_integrals(path):
        forms = [] if integral.integrand is None else [integral.integrand]
        with suppress(InputError):
            forms += [normal_form(form, settings.corpus) for form in forms]
        taken.update(map(GENERATORS[settings.corpus].identity, forms))
        if not integral.source.startswith(settings.textbook_skip):
            answer = "" if integral.antiderivative is None else spell(integral.antiderivative)
            rows.append(Row(spell(forms[-1]) if forms else "", answer, integral.source))
    if not rows:
        raise InputError(f"textbook_skip leaves no row of {path}")
    Random(settings.seed).shuffle(rows)
    return rows, taken


def _imported(path: Path, settings: CorpusSettings, taken: set[str], workers: int) -> dict[str, list[Row]]:
    """A corpus that comes in splits keeps them. Any other gives at most a tenth each to valid and test."""
    places = {name: (path / f"{name}.parquet", path / name) for name in ("test", "valid", "train")}
    parts = {name: place for name, both in places.items() for place in both if place.exists()}
    if not parts:
        items = _read_pairs(path, settings.corpus, taken, workers)
        tenth = len(items) // 10
        return _divide(
            items, settings.seed, settings.train, min(settings.valid, tenth), min(settings.test, tenth)
        )
    if missing := sorted(places.keys() - parts.keys()):
        raise InputError(f"{path} holds a corpus in splits, but not the {missing[0]} split")
    splits = {}
    for name, place in parts.items():
        items = _read_pairs(place, settings.corpus, taken, workers)
        taken = taken | {identity for identity, _ in items}
        Random(settings.seed).shuffle(items)
        splits[name] = [row for _, row in items]
    return splits | {"train": splits["train"][: settings.train]}


def _read_pairs(path: Path, kind: Kind, taken: set[str], workers: int) -> list[Item]:
    integrals = read_integrals(path)
    chunks = (integrals[start : start + IMPORT_CHUNK] for start in range(0, len(integrals), IMPORT_CHUNK))
    items: dict[str, Item] = {}
    for chunk in ordered_map(
        partial(_check_pairs, path, kind), chunks, _workers_for(len(integrals), workers)
    ):
        _admit(items, chunk, taken)
    return list(items.values())


def _check_pairs(path: Path, kind: Kind, integrals: list[Integral]) -> list[Item]:
    items = []
    for integral in integrals:
        try:
            items.append(_check_pair(integral, kind))
        except NotPolynomialError:
            problem = "a polynomial corpus takes polynomials of modest degree: set corpus to elementary"
            raise line_error(path, integral.line, problem) from None
        except InputError as error:
            raise line_error(path, integral.line, str(error)) from None
    return items


def _check_pair(integral: Integral, kind: Kind) -> Item:
    if integral.integrand is None or integral.antiderivative is None:
        raise InputError(integral.problem or "a corpus needs the column antiderivative")
    integrand, answer = normal_form(integral.integrand, kind), integral.antiderivative
    if kind == "polynomial":
        answer = normal_form(answer, kind)
    if not (
        (kind == "elementary" and samples.is_right(integrand, answer)) or verify(integral.integrand, answer)
    ):
        raise InputError("the antiderivative does not differentiate to the integrand")
    return GENERATORS[kind].identity(integrand), Row(
        spell(integrand), spell(answer), integral.source or "imported"
    )
