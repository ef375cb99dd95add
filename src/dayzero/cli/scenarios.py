"""The commands that move scenarios between a YAML file and a service's store."""

from contextlib import closing

import click

from dayzero.cli.service import get_default_store, store_option


@click.group()
def scenarios() -> None:
    """Load a store's scenarios from YAML, or export them."""


@scenarios.command("import")
@click.argument("path", metavar="FILE")
@store_option
@click.option("--scorer", metavar="MODULE:CLASS", help="Permit importing the store's scorer.")
def import_scenarios(path: str, address: str | None, scorer: str | None) -> None:
    """Add or replace the scenarios of FILE, all or none, while the service runs."""
    from dayzero.engine.scenario_files import read_scenarios
    from dayzero.service.store.scenarios import write_scenarios
    from dayzero.service.store.store import Store
    from dayzero.service.stored_scenarios import build_definitions
    from dayzero.service.training.startup import read_served_snapshot

    parsed = read_scenarios(path)
    with closing(Store(address or get_default_store())) as store:
        if any(scenario.fame or scenario.variety for scenario in parsed.values()):
            snapshot = read_served_snapshot(store, scorer).update_items(store)
            definitions = build_definitions(parsed, snapshot.data.catalogue, snapshot.fitted.model)
        else:  # No other field depends on the model, which may have to be fitted.
            definitions = build_definitions(parsed, store.read_items().catalogue)
        with store.write() as transaction:
            write_scenarios(transaction, definitions)
    click.echo(f"Stored scenarios: {', '.join(definitions) or 'none'}.", err=True)


@scenarios.command("export")
@store_option
def export_scenarios(address: str | None) -> None:
    """Print a store's scenarios as YAML."""
    from dayzero.engine.scenario_files import format_scenarios
    from dayzero.service.store.scenarios import read_scenarios
    from dayzero.service.store.store import Store

    with closing(Store(address or get_default_store())) as store, store.read() as connection:
        click.echo(format_scenarios(read_scenarios(connection)).encode(), nl=False)
