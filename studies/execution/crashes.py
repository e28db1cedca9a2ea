"""Says why a run's process ended badly."""

import re
import signal

from studies.logs.output import as_lines

LAST_LINES = 20
CAUSES = {signal.SIGKILL: ", as when memory runs out", signal.SIGSEGV: ", a segmentation fault"}
ERROR_LINE = re.compile(r"^(\[rank\d+\]: )?[\w.]*(Error|Exception|Exit|Pruned|Quit)(:|$)|: error: ")
WRAPPERS = ("ChildFailedError", "CalledProcessError")
"""They only say that another process failed, whose own error stands above them."""


def describe_end(program: str, status: int, output: str) -> str:
    """The cause in one line, and then the last lines of its output."""
    lines = [line for line in as_lines(output).splitlines() if line.strip()]
    if status < 0:
        known = -status in signal.Signals._value2member_map_
        cause = f"{program} was killed by {signal.Signals(-status).name if known else f'signal {-status}'}"
        cause += CAUSES.get(signal.Signals(-status), "") if known else ""
        return "\n".join([cause, *lines[-LAST_LINES:]])
    errors = [
        number
        for number, line in enumerate(lines)
        if ERROR_LINE.search(line) and not any(wrapper in line for wrapper in WRAPPERS)
    ]
    last = errors[-1] if errors else len(lines) - 1
    cause = ": ".join([f"{program} ended with status {status}", *lines[last : last + 1]])
    return "\n".join([cause, *lines[max(0, last - LAST_LINES) : last + LAST_LINES // 2]])
