"""stream-ts send"""

import gzip
import time
import zlib
from collections.abc import Callable, Iterable
from contextlib import suppress
from io import BufferedIOBase, BufferedReader
from itertools import chain

import click

from stream_ts.cli.miscounts import Miscounts, is_answer
from stream_ts.cli.options import kafka_options, note
from stream_ts.cli.report import printable
from stream_ts.errors import Refused, StreamTsError
from stream_ts.events.codec import decode
from stream_ts.events.lines import line_blocks
from stream_ts.events.messages import Rules, Tick
from stream_ts.events.near_misses import near_misses
from stream_ts.events.values import text, time_ms
from stream_ts.kafka.admin import check_access, ensure_topics, has_workers, record_bytes
from stream_ts.kafka.connection import Connection
from stream_ts.kafka.sending import Keyed, sender
from stream_ts.offline.logs.format import read_header
from stream_ts.offline.wording import plural

_NAMED_LINES = 10
# Events that are due within this time of each other go out together.
_PACE_S = 0.01
_Check = Callable[[int, bytes], None]


@click.command("send")
@click.argument("file", type=click.File("rb"), default="-")
@click.option(
    "--speed",
    type=click.FloatRange(0, min_open=True),
    metavar="X",
    help="Play the log as new traffic, at X times the pace of its ts fields; inf is all at once.",
)
@kafka_options
def command(connection: Connection, file: BufferedReader, speed: float | None) -> None:
    """Write the JSON Lines events in FILE (plain, .gz, or - for standard input) to Kafka.

    A line that is no event is sent too, and comes out on the rejects topic. The exit status is 0
    only if Kafka has acknowledged every line. Without --speed, a log is refused if it would not
    count on Kafka as it does in the file.
    """
    partitions = ensure_topics(connection)
    most = record_bytes(connection, connection.topics.events)
    check_access(connection, write=[connection.topics.events])
    check = None if speed else Miscounts(connection).check
    with sender(connection, partitions) as send:
        upload = _Upload(send, most, speed)
        try:
            if check and file.seekable():  # Then nothing is sent of a file that is refused.
                _check_whole(file, most, check)
                check = None
            upload.run(_unpacked(file), check)
        except (StreamTsError, OSError, EOFError, zlib.error) as error:
            raise StreamTsError(
                f"{file.name}: {error}. Its first {upload.lines_done:,} lines are done"
            ) from None
    note(f"Sent {plural(upload.sent, 'event')} to {connection.topics.events}.")
    if upload.invalid:
        note(
            f"{upload.invalid:,} of them are not valid, and will go to {connection.topics.rejects}."
            " Each line must be one whole event, as a JSON object."
        )
    if speed and upload.origin is None:
        note("No event had a ts, so --speed did nothing.")
    if not has_workers(connection):
        note(f"No worker is running for {connection.name}: they will wait in Kafka for one.")
    if upload.too_large:
        raise StreamTsError(
            f"{upload.too_large:,} lines were too large for Kafka, and were not sent"
        )


def _unpacked(file: BufferedReader) -> BufferedIOBase:
    return gzip.GzipFile(fileobj=file) if file.name.lower().endswith(".gz") else file


def _check_whole(file: BufferedReader, longest: int, check: _Check) -> None:
    start = file.tell()
    for number, line in enumerate(chain.from_iterable(line_blocks(_unpacked(file), longest)), 1):
        check(number, line)
    file.seek(start)


class _Upload:
    def __init__(
        self, send: Callable[[Iterable[Keyed]], None], longest: int, speed: float | None
    ) -> None:
        self.sent = self.invalid = self.too_large = self.lines_done = 0
        # With a speed: this machine's clock when the log's clock stood at 0.
        self.origin: float | None = None
        self._send, self._longest, self._speed = send, longest, speed
        self._unsent: list[Keyed] = []
        self._misspelled: set[str] = set()

    def run(self, stream: BufferedIOBase, check: _Check | None) -> None:
        for lines in line_blocks(stream, self._longest):
            number = self.lines_done
            for number, line in enumerate(lines, self.lines_done + 1):
                if len(line) > self._longest:
                    self.too_large += 1
                    note(f"line {number}: not sent, as Kafka takes at most {self._longest} bytes")
                elif line := line.strip():
                    if check:
                        check(number, line)
                    self._take(number, line)
            self._flush(number)

    def _take(self, number: int, line: bytes) -> None:
        event = decode(line)
        if isinstance(event, Refused):
            if read_header(f"line {number}", line) is None:
                self._unsent.append((None, line))
                self.invalid += 1
                if self.invalid <= _NAMED_LINES:
                    note(f"line {number}: {printable(event.message[:200])}")
        elif not (isinstance(event, Tick | Rules) or is_answer(event, line)):
            self._check_fields(number, type(event), line)
            if self._speed and event.ts is not None:
                with suppress(Refused):  # On Kafka, an unreadable ts does no harm.
                    self._wait(number, time_ms(event.ts) / 1000 / self._speed)
            self._unsent.append((text(event.experiment), line))

    def _check_fields(self, number: int, kind: type, line: bytes) -> None:
        """A worker looks at only some events, but a file may have just a few."""
        for field, meant in near_misses(kind, line, is_timed=True).items():
            if field not in self._misspelled and len(self._misspelled) < _NAMED_LINES:
                self._misspelled.add(field)
                note(f"line {number}: the field {field!a} is ignored. Did you mean {meant!r}?")

    def _wait(self, number: int, due: float) -> None:
        if self.origin is None:
            self.origin = time.monotonic() - due
        if self.origin + due > time.monotonic() + _PACE_S:
            self._flush(number - 1)
            time.sleep(max(0, self.origin + due - time.monotonic()))

    def _flush(self, lines_done: int) -> None:
        self._send(self._unsent)
        self.sent += len(self._unsent)
        self._unsent, self.lines_done = [], lines_done
