"""A study file in the making."""

import textwrap
from dataclasses import dataclass, field
from typing import Any

from studies.spec import yaml


@dataclass
class Draft:
    keys: dict[str, Any] = field(default_factory=dict)
    ideas: dict[str, Any] = field(default_factory=dict)
    """Keys that stand in the file as comments."""
    left_out: list[str] = field(default_factory=list)
    """What couldn't be carried over, each with the reason."""

    def text(self) -> str:
        ideas = textwrap.indent(yaml.dump(self.ideas), "# ") if self.ideas else ""
        return yaml.dump({key: value for key, value in self.keys.items() if value != {}}) + ideas

    def without_a_seed(self) -> None:
        self.keys["seeds"] = 1
        self.left_out.append(
            "a seed: no option for one was found. Pass {seed} to the script, then raise `seeds`"
        )


def literal(word: str) -> str:
    """As an argument of a command, where braces would be a placeholder."""
    return word.replace("{", "{{").replace("}", "}}")
