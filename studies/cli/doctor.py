"""`doctor`: whether this machine, or each node of a cluster, is fit for a study."""

import textwrap
from typing import Annotated

import typer

from studies.cli.options import DEFAULT_STORE, StoreOption

MARKS = {"ok": "ok", "note": "note", "fault": "FAULT"}
INDENT = " " * 20


def doctor(
    address: Annotated[
        str | None,
        typer.Option(
            metavar="A", help="Check each node of a cluster: its dashboard's URL, or HOST:PORT on a node."
        ),
    ] = None,
    store: StoreOption = DEFAULT_STORE,
) -> None:
    """Check this machine or a cluster, and say what to fix."""
    if address is not None and "://" in address:
        from studies.cli.submit import follow_to_the_end
        from studies.execution.submitting import submit_doctor

        follow_to_the_end(submit_doctor(store, address))
    raise typer.Exit(print_findings(store, address))


def print_findings(store: str, address: str | None) -> int:
    """Gives the exit status."""
    from cluster.machine import refuse_unsupported

    refuse_unsupported()
    from studies.execution.doctor import examine

    by_machine = examine(store, address)
    for machine, findings in by_machine.items():
        print(machine)
        for finding in findings:
            print(f"  {MARKS[finding.state]:6}{finding.topic:11} {finding.text}")
            if finding.remedy:
                print(textwrap.indent(f"To fix: {finding.remedy}", INDENT))
    faults = sum(finding.state == "fault" for findings in by_machine.values() for finding in findings)
    print(f"{faults} fault{'s' * (faults > 1)}." if faults else "No faults.")
    return int(faults > 0)
