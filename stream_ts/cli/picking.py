"""What --experiment does."""

from stream_ts.errors import StreamTsError
from stream_ts.model.model import Model
from stream_ts.offline.wording import listed


def only_experiment(holder: str, models: dict[str, Model], name: str | None) -> dict[str, Model]:
    """The named one of an install's or a log's models, or all for None."""
    if name is None:
        return models
    if name not in models:
        raise StreamTsError(f"{holder} has no experiment {name!r}: it has {listed(sorted(models))}")
    return {name: models[name]}
