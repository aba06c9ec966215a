"""Commands for looking at recipes and corpora before a run."""

import json
import sys
from typing import Any

import click

from lrmt import api
from lrmt.ui.cli.data_views import data_page
from lrmt.ui.cli.options import comma_separated, stacked, text_options
from lrmt.ui.cli.output import json_option, print_json, report, verbose_option
from lrmt.ui.cli.working_folder import require_working_folder


@click.command()
@click.argument("name", required=False)
@json_option
def recipes(name: str | None, as_json: bool) -> None:
    """List the built-in recipes, or print one to copy.

    \b
    Example: lrmt-jobs recipes twi-direct > mine.yaml
    """
    if name is None:
        report(
            api.recipes(),
            lambda found: "\n".join(f"{each['name']}\n  {each['description']}" for each in found),
            as_json,
        )
    elif as_json:
        import yaml

        print_json(yaml.safe_load(api.recipe_text(name)))
    else:
        click.echo(api.recipe_text(name), nl=False)


@click.group()
def data() -> None:
    """Look at a corpus.

    \b
    Example: lrmt-jobs data check pairs.xlsx
    """


_reading_options = stacked(
    text_options("Names, or numbers from 1. By default they are found by their headings and content."),
    click.option("--header/--no-header", default=None, help="Whether a table's first row names its columns."),
    click.option("--quoted/--no-quoted", default=None, help="Whether double quotes enclose cells, or are text."),
    click.option("--sheet", help="For a workbook with several tables."),
    click.option("--limit", type=click.IntRange(1), help="Read only the first so many pairs."),
    click.option("--split", help="For a folder or a dataset on the hub, such as dev."),
    *(click.option(f"--{name}", help="For a dataset on the hub.") for name in ("config", "revision")),
)


@data.command()
@click.argument("files", nargs=-1, required=True)
@_reading_options
def read(files: tuple[str, ...], **options: Any) -> None:
    """Print the pairs of a file, two aligned files or a folder, before cleaning, as one JSON object a line.

    \b
    Example: lrmt-jobs data read pairs.csv --columns twi,english
    """
    quote = json.JSONEncoder(ensure_ascii=False).encode
    pairs = api.read_pairs(files, **options)
    sys.stdout.writelines(f'{{"source": {quote(source)}, "target": {quote(target)}}}\n' for source, target in pairs)


@data.command()
@click.argument("files", metavar="RECIPE | FILE [FILE]", nargs=-1, required=True)
@click.option("--set", "overrides", multiple=True, metavar="KEY=VALUE", help="Override a recipe's key.")
@click.option("--languages", metavar="SOURCE,TARGET", callback=comma_separated, help="Such as twi_Latn,eng_Latn.")
@click.option("--model", help="Also report what this model's tokenizer cannot read.")
@_reading_options
@verbose_option
@json_option
def check(files: tuple[str, ...], overrides: tuple[str, ...], verbose: bool, as_json: bool, **options: Any) -> None:
    """Show what cleaning would repair and drop, with example rows. It needs no GPU and no worker.

    \b
    Example: lrmt-jobs data check pairs.csv --columns twi,english --languages twi_Latn,eng_Latn
    """
    is_recipe = files[0].lower().endswith((".yaml", ".yml")) or files[0] in {each["name"] for each in api.recipes()}
    if is_recipe and (files[1:] or any(value not in (None, "utf-8") for value in options.values())):
        raise api.InputError("a recipe names its own files and options; change them with --set")
    if overrides and not is_recipe:
        raise api.InputError("--set is for a recipe")
    if is_recipe or options["model"]:
        require_working_folder()  # Loading a tokenizer imports torch, which needs one.
    found = api.check_recipe_data(files[0], overrides) if is_recipe else api.check_file_data(files, **options)
    report(found, lambda _: data_page(found, verbose), as_json)


COMMANDS = [recipes, data]
