"""What `replay --explain` found, as people read it."""

import json
from collections.abc import Iterator
from typing import Any

import click
import msgspec
from rich.console import Group, RenderableType
from rich.text import Text

from stream_ts.cli.report import plain_table, printable, results_console
from stream_ts.events.messages import Decision
from stream_ts.offline.replay.verify import spell_choice

_OUTCOMES = {
    "applied": "counted",
    "duplicate": "a repeat, not counted",
    "waiting": "found no open decision, and waited for one",
    "unmatched": "not counted",
    "rejected": "refused",
    "answer": "the answer to the event above",
}


def print_stories(stories: list[dict[str, Any]], as_json: bool) -> None:
    if as_json:
        click.echo(json.dumps({"decisions": stories}, indent=2))
        return
    console = results_console()
    for story in stories:
        console.print(_rendered(story), Text())


def _rendered(story: dict[str, Any]) -> RenderableType:
    table = plain_table("alpha", "beta", "mean", "95% interval", "p_best", "probability")
    for name, arm in story["arms"].items():
        table.add_row(
            Text(printable(name) + ("" if arm["active"] else " (not on offer)")),
            *(f"{arm[figure]:.6g}" for figure in ("alpha", "beta")),
            f"{arm['mean']:.4g}",
            f"{arm['low']:.3g} to {arm['high']:.3g}",
            *(f"{arm[figure]:.2%}" for figure in ("p_best", "share")),
        )
    before, after = ([Text(printable(line)) for line in part(story)] for part in (_head, _tail))
    return Group(*before, table, *after)


def _head(story: dict[str, Any]) -> Iterator[str]:
    segment = f", segment {story['segment']!r}" if story["segment"] else ""
    yield f"Decision {story['id']!r} of {story['experiment']!r}{segment}, at {story['time']}"
    happened, made = _spelled(story["happened"]), story["recomputed"]
    yield f"Chosen: {happened}"
    if story["kept_from"]:
        yield f"The user kept it from decision {story['kept_from']!r}. The posteriors by then:"
    elif not made:
        yield "It was chosen outside the workers. These are the log's posteriors at that time:"
    elif _spelled(made) != happened:
        yield f"Replay would have chosen {_spelled(made)}, from these posteriors:"
    else:
        yield "It was drawn from these posteriors:"


def _tail(story: dict[str, Any]) -> Iterator[str]:
    if "slate" in story["happened"]:
        yield "The probabilities are for the slate's first position."
    for one in story["features"]:
        what = f"{one['name']} = {one['value']!r:.60}"
        if one["of"] != "request":
            what = f"the candidates' {one['name']}"
        yield (
            f"Without {what}, this arm's probability would be {one['share_without']:.0%}, "
            f"and {one['likeliest']!r} the likeliest."
        )
    yield ""
    for event in story["events"]:
        details = [
            f"{key} {event[key]!r}"
            for key in ("arm", "user", "goal", "value")
            if event.get(key) is not None
        ]
        what = event["type"] + (f" ({', '.join(details)})" if details else "")
        why = f": {event['message']}" if "message" in event else ""
        yield f"line {event['line']}, {event['time']}: {what}: {_OUTCOMES[event['outcome']]}{why}"
    fates = ", ".join(f"{arm!r} {fate}" for arm, fate in story["fates"].items())
    for arm, total in story["rewards"].items():
        sums = [f"{total:g}"] * (total not in (0, 1))
        sums += [
            f"{value:g} of goal {goal!r}" for goal, value in story["goals"].get(arm, {}).items()
        ]
        if sums:
            yield f"{arm!r} earned {' and '.join(sums)}."
    yield f"Outcome: {fates}. Its window ends at {story['closes']}."


def _spelled(choice: dict[str, Any]) -> str:
    return spell_choice(msgspec.convert(choice | {"experiment": "-", "id": "-"}, Decision))
