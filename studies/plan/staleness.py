"""Whether what a run read is still as it was, and whether the runs of one table read the same."""

import functools
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence

from studies.reads.contents import UNSTEADY, Contents, Reads, describe
from studies.store import reads as stored
from studies.store.files import DamagedFileError, Files

UNRECORDED = ""
"""Stands for the reads of a run from Ablata 0.1."""
FROM_FIRST_RELEASE = "Ablata 0.1 didn't record what it read"


class Staleness:
    """A `scope` is the id of a run or the key of a search: what the user accepts a change for."""

    def __init__(self, files: Files, contents: Contents, elsewhere: Iterable[tuple[str, str]]) -> None:
        """`elsewhere` are keys with the values that they have on the cluster's nodes."""
        self.contents, self._files = contents, files
        self._elsewhere: dict[str, set[str]] = {}
        self._learn(elsewhere)
        self.ask_nodes: Callable[[Collection[str]], Iterable[tuple[str, str]]] = lambda keys: ()
        """On a cluster, gives more of `elsewhere`, for results that turn up after planning."""
        self.loaded: dict[str, Reads] = {}
        self.names: dict[str, str] = {}
        """How the study writes each declared input, by its anchor."""
        self._now: Reads = {}
        self._changes: dict[str, list[str]] = {UNRECORDED: [FROM_FIRST_RELEASE]}
        self._agreed: Reads = {}
        self._admitted: set[str] = set()
        self._unsaved: list[stored.Acceptance] = []
        self._unsaved_reads: dict[str, bytes] = {}
        self._updated: dict[str, str] = {}

    def _learn(self, elsewhere: Iterable[tuple[str, str]]) -> None:
        for key, value in elsewhere:
            self._elsewhere.setdefault(key, set()).add(value)

    def declare(self, reads: Reads) -> None:
        """Files that planning has hashed. Runs must find them so."""
        self._now |= reads
        self._agreed |= reads

    def now(self, key: str) -> str:
        if key not in self._now:
            self._now[key] = min(self._elsewhere[key]) if key in self._elsewhere else self.contents.of(key)
        return self._now[key]

    def _load(self, reads_id: str) -> Reads:
        if reads_id not in self.loaded:
            self.loaded[reads_id] = stored.read_reads(self._files, reads_id)
        return self.loaded[reads_id]

    def changes(self, reads_id: str) -> list[str]:
        if reads_id not in self._changes:
            try:
                reads = self._load(reads_id)
                if unasked := [key for key in reads if is_of_the_machine(key) and key not in self._elsewhere]:
                    self._learn(self.ask_nodes(unasked))
                self._changes[reads_id] = [
                    self._describe(key, then, self.now(key))
                    for key, then in reads.items()
                    if not self._is_still(key, then)
                ]
            except DamagedFileError:
                self._changes[reads_id] = ["the list of what it read is damaged"]
        return self._changes[reads_id]

    def _is_still(self, key: str, then: str) -> bool:
        return then in self._elsewhere[key] if key in self._elsewhere else then == self.now(key)

    def causes(self, scope: str, reads: Sequence[str] | None) -> list[str]:
        ids = self.standing(scope, reads).values()
        return list(dict.fromkeys(change for reads_id in ids for change in self.changes(reads_id)))

    def standing(self, scope: str, reads: Sequence[str] | None) -> dict[str, str]:
        """For each id, itself or one accepted in its place: the first that holds, or else the last."""
        found = {}
        for own in [UNRECORDED] if reads is None else reads:
            options = [own, *self.stand_ins(scope, own)] if self.changes(own) else [own]
            found[own] = next((option for option in options if not self.changes(option)), options[-1])
        return found

    def holds(self, scope: str, reads: Sequence[str] | None) -> bool:
        return not any(map(self.changes, self.standing(scope, reads).values()))

    def admit(self, reads: Iterable[str]) -> str | None:
        """Add a run's reads to the table's. Gives the change that forbids it, if there is one."""
        new = {reads_id: self._load(reads_id) for reads_id in reads if reads_id not in self._admitted}
        seen: Reads = {}
        for key, value in (item for found in new.values() for item in found.items() if _must_agree(item[0])):
            agreed = self._agreed.get(key) or seen.setdefault(key, value)
            if value != agreed or value == UNSTEADY:
                return self._describe(key, agreed if value != UNSTEADY else "", value)
        self._agreed |= seen
        self._admitted |= new.keys()
        return None

    def accept(self, scope: str, reads: Sequence[str] | None, guess: Callable[[], Iterable[str]]) -> None:
        """Until the next change. `guess` gives the keys to watch for a run whose reads aren't known."""
        for own, standing in self.standing(scope, reads).items():
            if not self.changes(standing):
                continue
            keys = self.loaded.get(standing) or list(guess())
            name = standing if standing in self.loaded else repr(keys)
            if name not in self._updated:
                present = {key: self.now(key) for key in keys}
                self._updated[name], text = stored.encode_reads(present)
                self.loaded[self._updated[name]], self._unsaved_reads[self._updated[name]] = present, text
            self.add_stand_in(scope, own, self._updated[name])

    def stand_ins(self, scope: str, own: str) -> list[str]:
        return self._stand_ins.get((scope, own), [])

    def add_stand_in(self, scope: str, own: str, other: str) -> None:
        self._stand_ins[scope, own].append(other)
        self._unsaved.append((scope, own, other))

    @functools.cached_property
    def _stand_ins(self) -> dict[tuple[str, str], list[str]]:
        found = defaultdict(list)
        for scope, own, other in stored.read_acceptances(self._files):
            found[scope, own].append(other)
        return found

    def save(self) -> None:
        """What has been accepted so far."""
        for reads_id, text in self._unsaved_reads.items():
            stored.write_reads(self._files, reads_id, text)
        if self._unsaved:
            stored.write_acceptances(self._files, self._unsaved)
        self._unsaved, self._unsaved_reads = [], {}

    def _describe(self, key: str, then: str, now: str) -> str:
        kind, _, name = key.partition(":")
        anchor = name.partition("/")[0]
        return describe(f"{kind}:{self.names.get(anchor, anchor)}{name[len(anchor) :]}", then, now)


def is_of_the_machine(key: str) -> bool:
    """Not shipped, so a cluster's nodes may have it otherwise than its driver does."""
    kind, _, name = key.partition(":")
    return kind in ("env", "imports") or name.startswith("/")


def _must_agree(key: str) -> bool:
    # No edit reaches a running worker's variables, and what is merely there outside comes and goes.
    return key.startswith("file:") or not is_of_the_machine(key)
