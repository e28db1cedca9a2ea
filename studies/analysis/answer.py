"""What a question about a study gives: rows for programs, and sheets for people."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa

from studies.analysis import formats
from studies.analysis.sheet import Sheet, as_html
from studies.analysis.text import as_text

Row = dict[str, Any]


@dataclass(frozen=True, repr=False)
class Answer:
    columns: dict[str, str]
    """Each column's Arrow type, by name."""
    rows: list[Row]
    sheets: Callable[[], list[Sheet]]

    def arrow(self) -> pa.Table:
        return pa.Table.from_pylist(self.rows, pa.schema(self.columns.items()))

    def __repr__(self) -> str:
        return "\n".join(map(as_text, self.sheets()))

    def _repr_html_(self) -> str:
        return "".join(map(as_html, self.sheets()))

    def write(self, format: formats.Format | None = None, output: Path | str | None = None) -> None:
        output = Path(output) if output else None
        format = formats.resolve(format, output)
        if format in formats.FOR_PEOPLE:
            formats.write_sheets(self.sheets(), format, output)
        else:
            formats.write(self.arrow(), format, output)
