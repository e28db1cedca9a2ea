"""A study's own view: one row for each arm and seed, with a column for each varied setting and each metric.

SQL can't tell `Loss` from `loss`. So the later of two such columns gets a number, as `Loss_1`, and a query
that spells its name exactly is pointed there.
"""

import contextlib
import itertools
import json
import re
from collections.abc import Sequence
from typing import Any

import duckdb
import pyarrow as pa

from studies.store.manifest import Manifest

SPELLINGS = pa.schema({"written": "string", "meant": "string"}.items())
NAME = re.compile(rb'"(?:[^"]|"")*"|[\w$\x80-\xff]+')


def create_wide_views(database: duckdb.DuckDBPyConnection, manifests: Sequence[Manifest]) -> None:
    spellings: dict[str, str] = {}
    for number, manifest in enumerate(manifests):
        spellings |= _create(database, manifest, f"_arms_{number}")
    if manifests:
        database.register(
            "_spellings", pa.table([list(spellings), list(spellings.values())], schema=SPELLINGS)
        )


def as_spelt(database: duckdb.DuckDBPyConnection, sql: str) -> str:
    """The query, with each column that had to take a number under its new name."""
    try:
        spellings = dict(database.execute("FROM _spellings").fetchall())
    except duckdb.CatalogException:
        return sql
    text = sql.encode()  # Tokens are placed in bytes.
    for start, kind in reversed(duckdb.tokenize(sql) if spellings else []):
        if kind in (duckdb.token_type.identifier, duckdb.token_type.keyword) and (
            name := NAME.match(text, start)
        ):
            written = name[0].decode()
            if meant := spellings.get(written[1:-1].replace('""', '"') if written[0] == '"' else written):
                text = text[:start] + _identifier(meant).encode() + text[name.end() :]
    return text.decode()


def _create(database: duckdb.DuckDBPyConnection, manifest: Manifest, arms_name: str) -> dict[str, str]:
    """Gives the new names of the columns that differ from another only in case."""
    study, folds = _literal(manifest.name), manifest.folds
    own = ["arm", "seed", *["fold"] * bool(folds)]
    keys = list(dict.fromkeys(key for arm in manifest.arms for key in arm.settings))
    found = database.execute(f"SELECT DISTINCT metric FROM scores WHERE study = {study} ORDER BY 1")
    metrics = [metric for (metric,) in found.fetchall()]
    written = [*own, *(f"config.{key}" if key.lower() in own else key for key in keys), *metrics]
    names = _distinct(written)
    settings = {
        name: _typed([arm.settings.get(key) for arm in manifest.arms])
        for key, name in zip(keys, names[len(own) :], strict=False)
    }
    database.register(
        arms_name, pa.table({"arm": pa.array([arm.name for arm in manifest.arms], pa.string()), **settings})
    )
    values = "".join(
        f", max(value) FILTER (metric = {_literal(metric)}) AS {_identifier(name)}"
        for metric, name in zip(metrics, names[len(own) + len(keys) :], strict=True)
    )
    columns = f"arm, seed // {folds} AS seed, seed % {folds} AS fold, * EXCLUDE (arm, seed)" if folds else "*"
    database.execute(
        f"""CREATE VIEW IF NOT EXISTS {_identifier(manifest.name)} AS SELECT {columns}
        FROM (SELECT DISTINCT arm, seed FROM runs WHERE study = {study})
        JOIN {arms_name} USING (arm)
        LEFT JOIN (SELECT arm, seed{values} FROM scores WHERE study = {study} GROUP BY arm, seed)
        USING (arm, seed)"""
    )
    return {old: new for old, new in zip(written, names, strict=True) if old not in names}


def _distinct(names: Sequence[str]) -> list[str]:
    """A name in lower case is the first to keep its spelling."""
    given, taken, wanted = list(names), set[str](), {name.lower() for name in names}
    for at in sorted(range(len(names)), key=lambda at: names[at] != names[at].lower()):
        if names[at].lower() in taken:
            numbered = (f"{names[at]}_{number}" for number in itertools.count(1))
            given[at] = next(name for name in numbered if name.lower() not in taken | wanted)
        taken.add(given[at].lower())
    return given


def _typed(values: list[Any]) -> pa.Array:
    """A column of the values' own type, or of their text where they have no type in common."""
    kinds = {type(value) for value in values} - {type(None)}
    if dict not in kinds and (len(kinds) == 1 or kinds == {int, float}):
        with contextlib.suppress(pa.ArrowException, OverflowError):
            return pa.array(values)
    texts = [value if value is None or isinstance(value, str) else json.dumps(value) for value in values]
    return pa.array(texts, pa.string())


def _identifier(text: str) -> str:
    return '"' + text.replace('"', '""') + '"'


def _literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"
