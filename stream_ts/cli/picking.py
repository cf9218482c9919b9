"""What --experiment does."""

from stream_ts.bandit.model import Model
from stream_ts.errors import StreamTsError

_NAMES_SHOWN = 10


def only_experiment(holder: str, models: dict[str, Model], name: str | None) -> dict[str, Model]:
    """The named one of an install's or a log's models, or all for None."""
    if name is None:
        return models
    if name not in models:
        some = ", ".join(map(repr, sorted(models)[:_NAMES_SHOWN])) or "none"
        raise StreamTsError(
            f"{holder} has no experiment {name!r}: it has {some}"
            + " and more" * (len(models) > _NAMES_SHOWN)
        )
    return {name: models[name]}
