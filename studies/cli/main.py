"""The entry point: the table of commands, and exit statuses."""

import sys
from pkgutil import resolve_name

import typer

from cluster.work import ClusterError
from core.errors import InputError

# A name, and where its function or its group of commands is, below `studies.cli`.
COMMANDS: dict[str, str] = {
    "run": "run:run",
    "debug": "debug:debug",
    "submit": "submit:submit",
    "logs": "submit:logs",
    "stop": "submit:stop",
    "doctor": "doctor:doctor",
    "plan": "plan:plan",
    "list": "status:list_studies",
    "status": "status:status",
    "output": "status:output",
    "import": "editing:import_study",
    "rename": "editing:rename",
    "remove": "editing:remove",
    "clean": "clean:clean",
    "new": "new:new",
    "schema": "new:schema",
    "best": "search:best",
    "journal": "search:journal",
    "export": "models:export",
    "evaluate": "models:evaluate",
    "table": "table:table",
    "compare": "table:compare",
    "effects": "table:effects",
    "query": "table:query",
    "report": "report:report",
    "plot": "report:plot",
    "board": "board:board",
}


def build_app(only: str | None = None) -> typer.Typer:
    """With `only` one of our own commands, installed packages aren't searched for theirs."""
    app = typer.Typer(
        help="Hyperparameter and ablation studies that tell real effects from seed noise.",
        no_args_is_help=True,
        add_completion=False,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        callback=lambda: None,
    )
    commands = {name: resolve_name(f"studies.cli.{place}") for name, place in COMMANDS.items()}
    if only not in commands:
        from studies import workloads

        brought = workloads.registry(workloads.COMMANDS)
        commands |= {name: entry.load() for name, entry in brought.items() if name not in commands}
    for name, command in commands.items():
        if isinstance(command, typer.Typer):
            app.add_typer(command, name=name)
        else:
            # An argument of a workload's command may be maths that begins with a minus.
            app.command(name, context_settings={"ignore_unknown_options": name not in COMMANDS})(command)
    return app


def main() -> None:
    try:
        build_app(only="".join(sys.argv[1:2]))(prog_name="ablata")
    except (InputError, ClusterError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2)
