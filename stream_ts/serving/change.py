"""A change of experiments' settings, from sending it to knowing that it is live."""

from stream_ts.engine.routing import home_of
from stream_ts.errors import Refused, StreamTsError
from stream_ts.events.codec import encode
from stream_ts.events.messages import Experiment
from stream_ts.events.settings import Settings
from stream_ts.events.values import text
from stream_ts.kafka.admin import has_workers
from stream_ts.kafka.connection import Connection
from stream_ts.kafka.reading import end_offsets, rejects_since
from stream_ts.kafka.sending import sender
from stream_ts.model.model import Model


class Change:
    """Call `send`, wait until workers have passed it in the partitions `homes`, then `confirm`."""

    def __init__(
        self, connection: Connection, partitions: int, experiments: list[Experiment]
    ) -> None:
        self._connection, self._partitions = connection, partitions
        self._by_name = {text(experiment.experiment): experiment for experiment in experiments}
        self.homes = {home_of(name, partitions) for name in self._by_name}
        self._rejects_before: list[int] = []

    def send(self) -> None:
        """Blocks until Kafka has the settings."""
        connection = self._connection
        self._rejects_before = end_offsets(connection, connection.topics.rejects)
        with sender(connection, self._partitions) as send:
            send((name, encode(experiment)) for name, experiment in self._by_name.items())

    def confirm(self, models: dict[str, Model], lacking: int, waited_s: float) -> None:
        """Raises with the cause unless `models` have all the settings. May block.

        `lacking` is how many records workers had still to count after `waited_s`.
        """
        if lacking:
            cause = "no worker is running: start one with `stream-ts worker`"
            if has_workers(self._connection):
                cause = f"the workers are {lacking:,} records behind: watch `stream-ts status`"
            raise StreamTsError(
                f"the settings are in Kafka and will take effect when a worker reaches them, "
                f"but after {waited_s:g} s {cause}"
            )
        if missing := [
            name
            for name, experiment in self._by_name.items()
            if name not in models or not _same(models[name].settings, experiment)
        ]:
            raise self._not_live(missing)

    def _not_live(self, missing: list[str]) -> Refused:
        sent = {encode(self._by_name[name]).decode(): name for name in missing}
        causes = dict.fromkeys(missing, "someone else changed it just afterwards")
        for reject in rejects_since(self._connection, self._rejects_before):
            if reject.original in sent:
                causes[sent[reject.original]] = reject.message
        listed = "".join(f"\n  {name!r}: {cause}" for name, cause in causes.items())
        return Refused(
            "not_applied", f"these experiments were not applied (any others were):{listed}"
        )


def _same(live: Settings, sent: Settings) -> bool:
    return all(getattr(live, name) == getattr(sent, name) for name in Settings.__struct_fields__)
