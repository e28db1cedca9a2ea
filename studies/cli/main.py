"""The entry point: the table of commands, and exit statuses."""

import sys
from pkgutil import resolve_name

import typer

from cluster.work import ClusterError
from core.errors import InputError

# A name, and where its function or its group of commands is, below `studies.cli`.
COMMANDS: dict[str, str] = {
    "run": "run:run",
    "submit": "submit:submit",
    "logs": "submit:logs",
    "stop": "submit:stop",
    "plan": "plan:plan",
    "list": "status:list_studies",
    "status": "status:status",
    "output": "status:output",
    "clean": "clean:clean",
    "new": "new:new",
    "schema": "new:schema",
    "best": "search:best",
    "journal": "search:journal",
    "export": "models:export",
    "evaluate": "models:evaluate",
    "data": "data:app",
    "sequence": "sequence:sequence",
    "integrate": "integrate:integrate",
    "table": "table:table",
    "compare": "table:compare",
    "effects": "table:effects",
    "query": "table:query",
    "report": "report:report",
    "board": "board:board",
}
TAKE_MATHS = ("sequence", "integrate")
"""Their argument may begin with a minus."""


def build_app() -> typer.Typer:
    app = typer.Typer(
        help="Hyperparameter and ablation studies that tell real effects from seed noise.",
        no_args_is_help=True,
        add_completion=False,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        callback=lambda: None,
    )
    for name, place in COMMANDS.items():
        command = resolve_name(f"studies.cli.{place}")
        if isinstance(command, typer.Typer):
            app.add_typer(command, name=name)
        else:
            app.command(name, context_settings={"ignore_unknown_options": name in TAKE_MATHS})(command)
    return app


def main() -> None:
    try:
        build_app()(prog_name="ablata")
    except (InputError, ClusterError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2)
