"""The options that say how to read a table."""

from collections.abc import Callable
from dataclasses import fields
from functools import wraps
from typing import Any

import click

from stream_ts.offline.tables.columns import ROLES, Columns, option


def column_options(function: Callable[..., Any]) -> Callable[..., Any]:
    """Adds --arm, --reward and the rest, and passes them as `columns`."""

    @wraps(function)
    def command(**options: Any) -> Any:
        given = {field.name: options.pop(f"table_{field.name}") for field in fields(Columns)}
        return function(columns=Columns(**given), **options)

    options = [
        *(
            click.option(
                option(role),
                f"table_{role}",
                metavar="COLUMN",
                help=f"A table's column for {meaning}.",
            )
            for role, meaning in ROLES.items()
        ),
        click.option(
            "--features",
            "table_features",
            metavar="COLUMNS",
            multiple=True,
            help="A table's columns of features, such as device,hour or 'user_*'.",
        ),
        click.option(
            "--ignore",
            "table_ignore",
            metavar="COLUMNS",
            multiple=True,
            help="A table's columns that do not bear on the answer.",
        ),
        click.option(
            "--wide", "table_wide", is_flag=True, help="A table has one column for each arm."
        ),
        click.option(
            "--day-first/--month-first",
            "table_day_first",
            default=None,
            help="How to read 01/02/2025, where the file does not show it.",
        ),
        click.option(
            "--decimal",
            "table_decimal",
            type=click.Choice(["point", "comma"]),
            help="How to read 1,234, where the file does not show it.",
        ),
        click.option(
            "--empty-reward",
            "table_empty_reward",
            type=float,
            help="What an empty reward cell stands for, such as 0.",
        ),
    ]
    decorated: Callable[..., Any] = command
    for add in reversed(options):
        decorated = add(decorated)
    return decorated
