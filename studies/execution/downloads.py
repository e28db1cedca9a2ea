"""Notices runs that each fetch the same large files, which one shared folder would spare them."""

import json
from collections import Counter

from rich.filesize import decimal

from studies.store.records import SAVED, Record

LARGE_BYTES = 10**7


class Downloads:
    def __init__(self) -> None:
        self._first: dict[tuple[str, str], tuple[str, int]] = {}
        """The run and seed that first wrote each file, by its path and checksum."""
        self._named: set[str] = set()

    def advice(self, record: Record, seed: int) -> str | None:
        """Equal files from one seed may be models that the setting didn't change."""
        repeated: Counter[str] = Counter()
        for name, path in record.written.items():
            size, checksum = record.files[SAVED + name]
            run_id, first_seed = self._first.setdefault((path, checksum), (record.run_id, seed))
            if run_id != record.run_id and (first_seed != seed or "/" in path):
                repeated[_top(path)] += size
        tops = sorted(top for top, size in repeated.items() if size >= LARGE_BYTES and top not in self._named)
        if not tops:
            return None
        self._named.update(tops)
        total = decimal(sum(repeated[top] for top in tops))
        line = f"shared: {json.dumps(tops, ensure_ascii=False)}".replace(
            '"', "" if all(map(_is_plain, tops)) else '"'
        )
        return f"each run writes the same {total}, and stores it; to fetch it once, add to the study `{line}`"


def _top(path: str) -> str:
    parts = path.split("/")
    return "/".join(parts[: parts.count("..") + 1])


def _is_plain(name: str) -> bool:
    return name.replace("/", "_").replace(".", "_").replace("-", "_").isidentifier()
