"""The `dayzero` command. Its modules import the library only once a command runs."""

from typing import Any


def __getattr__(name: str) -> Any:
    # Kedro takes a project's own commands from `<package>.cli.cli`.
    if name == "cli":
        from dayzero.cli.kedro_run import cli

        return cli
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
