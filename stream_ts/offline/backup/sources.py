"""Where a restored install goes on reading its sources.

An offset means something only in the log that it came from, or in a copy that keeps offsets. In any
other, going on from it would pass over records without a word.
"""

from collections.abc import Collection
from itertools import groupby
from operator import attrgetter

from msgspec.structs import replace

from stream_ts.engine.watermark import Progress
from stream_ts.errors import StreamTsError
from stream_ts.kafka.admin import cluster_id
from stream_ts.kafka.connection import Connection
from stream_ts.kafka.reading import Reader, open_reader
from stream_ts.offline.backup.format import Summary
from stream_ts.offline.logs.format import moment
from stream_ts.offline.wording import listed


def going_on(summary: Summary, connection: Connection, new: Collection[str]) -> list[Progress]:
    """The progress to restore, which leaves out the `new` topics. Raises unless it holds here."""
    if unknown := sorted(set(new) - set(summary.source_topics)):
        raise StreamTsError(
            f"--new-source names {listed(unknown)}, but the backup's source topics are: "
            f"{listed(summary.source_topics)}"
        )
    kept = [one for one in summary.sources if one.topic not in new]
    if cluster_id(connection) == summary.cluster:
        return kept  # Workers know the topics by their ids.
    by_topic = attrgetter("topic")
    return [
        replace(one, topic_id=None)
        for topic, some in groupby(sorted(kept, key=by_topic), by_topic)
        for one in _in_copy(connection, topic, list(some))
    ]


def _in_copy(connection: Connection, topic: str, partitions: list[Progress]) -> list[Progress]:
    """Those that this cluster's topic has. Windows would wait for ever for the others."""
    with open_reader(connection) as reader:
        spans = dict(enumerate(reader.spans(topic)))
        for one in partitions:
            if why := _difference(reader, one, spans.get(one.partition, range(0))):
                raise StreamTsError(
                    f"topic {topic} at {connection.broker} is not known to be a copy of the one "
                    f"that was read, with the same offsets: its partition {one.partition} {why}. "
                    f"Nothing was restored. {_remedy(topic, partitions)}"
                )
    return [one for one in partitions if one.partition in spans]


def _difference(reader: Reader, progress: Progress, span: range) -> str | None:
    if span.stop < progress.position:
        return f"ends at offset {span.stop}, but was read up to {progress.position}"
    if span.start >= progress.position and not progress.counted:
        return None  # No record is passed over.
    if not progress.last_record or progress.last_record[0] not in span:
        return "cannot be compared, for want of the last record that was read"
    offset, checksum = progress.last_record
    found = reader.records(progress.topic, progress.partition, range(offset, offset + 1))
    if [records.checksum(0) for records in found] != [checksum]:
        return f"has another record at offset {offset}"
    return None


def _remedy(topic: str, partitions: list[Progress]) -> str:
    read_until = min(one.until for one in partitions)
    return (
        f"If it is still being copied, wait. Otherwise give --new-source {topic} to read it from "
        "its start, and if it has records that were counted already, give its sources "
        + (f'since = "{moment(read_until)}"' if read_until else "a `since`")
    )
