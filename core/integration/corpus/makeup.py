"""What a corpus holds, as rows for people to read."""

from pathlib import Path
from statistics import fmean
from typing import Any

from core.integration.corpus.splits import load_table, split_names
from core.integration.corpus.tables import parse_prefix
from core.integration.expressions.printer import to_text
from core.integration.verification import verify


def makeup(folder: Path) -> list[dict[str, Any]]:
    """A row for each split, and then for each source of the training pairs where they are several."""
    rows = []
    for split in split_names(folder):
        pairs = load_table(folder, split).to_pylist()
        rows.append(_summary(split, "all", pairs))
        sources = sorted({pair["source"] for pair in pairs})
        if split == "train" and 1 < len(sources) <= 20:
            rows += [_summary(split, name, [p for p in pairs if p["source"] == name]) for name in sources]
    return rows


def _summary(split: str, source: str, pairs: list[dict[str, str]]) -> dict[str, Any]:
    means = {
        f"{column}_tokens": round(fmean(len(pair[column].split()) for pair in pairs), 1)
        for column in ("integrand", "antiderivative")
    }
    return {"split": split, "source": source, "pairs": len(pairs)} | means


def examples(folder: Path, count: int, check: bool) -> list[dict[str, Any]]:
    """The first pairs of each split, as text."""
    rows = []
    for split in split_names(folder):
        for pair in load_table(folder, split).slice(0, count).to_pylist():
            trees = {
                column: parse_prefix(pair[column])
                for column in ("integrand", "antiderivative")
                if pair[column]
            }
            row: dict[str, Any] = (
                {"split": split} | pair | {column: to_text(tree) for column, tree in trees.items()}
            )
            if check:
                row["verified"] = len(trees) == 2 and verify(**trees)
            rows.append(row)
    return rows
