"""Commands for looking at recipes and corpora before a run."""

import click

from lrmt import api
from lrmt.ui.cli.output import json_option, print_json, report, table


@click.command()
@click.argument("name", required=False)
@json_option
def recipes(name: str | None, as_json: bool) -> None:
    """List the built-in recipes, or print one to copy.

    \b
    Example: lrmt-jobs recipes twi-direct > mine.yaml
    """
    if name is None:
        columns = ("name", "description")
        report(api.recipes(), lambda found: table(columns, ([each[key] for key in columns] for each in found)), as_json)
    elif as_json:
        import yaml

        print_json(yaml.safe_load(api.recipe_text(name)))
    else:
        click.echo(api.recipe_text(name), nl=False)


@click.group()
def data() -> None:
    """Look at a corpus."""


@data.command()
@click.argument("files", nargs=-1, required=True)
@click.option("--columns", metavar="SOURCE,TARGET", help="The default is a table's first two columns.")
@click.option("--encoding", default="utf-8", help="For a file that is not UTF-8 and has no byte-order mark.")
def read(files: tuple[str, ...], columns: str | None, encoding: str) -> None:
    """Print the pairs of one table or two aligned files, as one JSON object a line.

    \b
    Example: lrmt-jobs data read pairs.csv --columns twi,english
    """
    for source, target in api.read_pairs(files, columns.split(",") if columns else None, encoding):
        print_json({"source": source, "target": target})


COMMANDS = [recipes, data]
