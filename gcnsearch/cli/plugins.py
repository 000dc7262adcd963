"""The `plugins` commands."""

from typing import Annotated

import typer

import gcnsearch
from gcnsearch.cli import options, output

app = typer.Typer(help="List, check and create plugins.", no_args_is_help=True, rich_markup_mode=None)


@app.command("list")
def list_plugins(plugin_files: options.PluginFiles = None, as_json: options.Json = False) -> None:
    """Show every registered module, strategy and reader."""
    from gcnsearch.cli.json_schemas import PluginListOutput

    result = PluginListOutput.model_validate({"plugins": gcnsearch.list_plugins()})
    if as_json:
        output.print_json(result.model_dump())
        return
    rows = []
    for plugin in sorted(result.plugins, key=lambda plugin: (plugin.group, plugin.kind or "")):
        description = f"BROKEN: {plugin.problem}" if plugin.problem else plugin.summary
        rows.append((plugin.kind or plugin.group, plugin.name, plugin.origin, description))
    output.print_table(["kind", "name", "from", ""], rows)


@app.command("check")
def check_plugin(
    name: Annotated[str, typer.Argument(help="A module's name.")],
    plugin_files: options.PluginFiles = None,
    assignments: Annotated[
        list[str] | None, typer.Option("--set", metavar="OPTION=VALUE", help="Set an option of the module.")
    ] = None,
    as_json: options.Json = False,
) -> None:
    """Test a module against its contract. Exits with 1 if it fails."""
    from gcnsearch.cli.json_schemas import CheckRow, PluginCheckOutput

    checks = gcnsearch.check_plugin(name, options.parse_assignments(assignments))
    passed = not any(check.problem for check in checks)
    if as_json:
        rows = [CheckRow.model_validate(check) for check in checks]
        output.print_json(PluginCheckOutput(passed=passed, checks=rows).model_dump())
    else:
        output.print_fields(
            {
                check.name: f"FAILED: {check.problem}\n{check.hint}" if check.problem else "ok"
                for check in checks
            }
        )
    raise typer.Exit(0 if passed else 1)


@app.command("new")
def create_plugin(
    name: Annotated[str, typer.Argument(help="The module's name, such as hub_graph.")],
    as_json: options.Json = False,
) -> None:
    """Create the directory NAME, with an installable package for a graph module."""
    from gcnsearch.cli.json_schemas import NewPluginOutput

    directory = gcnsearch.new_plugin(name)
    if as_json:
        output.print_json(NewPluginOutput(directory=str(directory)).model_dump())
        return
    typer.echo(f"Created {directory}/. Next:")
    typer.echo(f"  pip install -e ./{directory}")
    typer.echo(f"  gcnsearch plugins check {name}")
    typer.echo(f"  gcnsearch run --space {directory}/space.yaml")
