"""What a question about a study gives: rows for programs, and sheets for people."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa

from studies.analysis import formats
from studies.analysis.sheet import Sheet

Row = dict[str, Any]


@dataclass(frozen=True)
class Answer:
    columns: dict[str, str]
    """Each column's Arrow type, by name."""
    rows: list[Row]
    sheets: Callable[[], list[Sheet]]

    def arrow(self) -> pa.Table:
        return pa.Table.from_pylist(self.rows, pa.schema(self.columns.items()))

    def write(self, format: formats.Format | None = None, output: Path | None = None) -> None:
        format = formats.resolve(format, output)
        if format in formats.FOR_PEOPLE:
            formats.write_sheets(self.sheets(), format, output)
        else:
            formats.write(self.arrow(), format, output)
