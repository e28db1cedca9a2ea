"""The command line, in this process."""

from typer.testing import CliRunner

from studies.cli.main import build_app


def ablata(store, *arguments):
    words = [*map(str, arguments), "--store", str(getattr(store, "uri", store))]
    done = CliRunner().invoke(build_app(words[0]), words, env={"COLUMNS": "200"})
    if done.exception:
        raise done.exception
    return done
