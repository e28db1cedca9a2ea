"""A search's suggestions, each stored before any of its runs begins."""

from pydantic import ValidationError

from studies.plan.staleness import UNRECORDED
from studies.store.files import Files, stamp
from studies.store.manifest import Trial


class Suggestions:
    def __init__(self, files: Files, key: str) -> None:
        self.key, self._files, self._folder = key, files, f"searches/{key}"
        self._known: dict[int, Trial] = {}

    def get(self, number: int) -> Trial | None:
        """Where two drivers have both made a suggestion, the earlier one counts."""
        if number not in self._known:
            for name in sorted(self._files.list(self._folder, recursive=False)):
                if int(name.partition(".")[0]) not in self._known:
                    self._read(name)
        return self._known.get(number)

    def reads(self) -> list[str]:
        """The ids of all that the runs had read on whose results the suggestions rest."""
        self.get(0)
        listed = ([UNRECORDED] if trial.reads is None else trial.reads for trial in self._known.values())
        return sorted(set().union(*listed))

    def add(self, trial: Trial) -> Trial:
        self._files.write(f"{self._folder}/{trial.number}.{stamp()}.json", trial.model_dump_json().encode())
        return self.get(trial.number) or trial

    def _read(self, name: str) -> None:
        try:
            trial = Trial.model_validate_json(self._files.read(f"{self._folder}/{name}"))
        except ValidationError:
            return  # Cut short by a crash. Its number is suggested again.
        self._known[trial.number] = trial
