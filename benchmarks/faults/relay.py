"""A loopback proxy for local brokers, which refuses writes, and delays or loses their replies."""

import asyncio
import struct
import threading
import time
from collections import Counter
from collections.abc import Callable
from contextlib import closing, suppress
from enum import Enum
from functools import partial
from typing import Any, NamedTuple, Self

from kafka.errors import NotLeaderForPartitionError
from kafka.protocol.producer import ProduceRequest, ProduceResponse

from stream_ts.local.ports import HOST, free_port

_SIZE = struct.Struct(">i")
_API = struct.Struct(">hh")
_SEQUENCE_AT = 53  # In a record batch.
_BUFFER_BYTES = 1024 * 1024


class Mishap(Enum):
    REFUSED = "refused"  # The broker never sees the write, and a late reply says "not the leader".
    DELAYED = "delayed"  # The write lands, and its reply comes late.
    LOST = "lost"  # The write lands, and the connection closes in place of its reply.


class Write(NamedTuple):
    """One batch. `sequence` is 0 for the first that its producer sends to the partition."""

    topic: str
    partition: int
    sequence: int


class _Owed(NamedTuple):
    """The reply that a client is waiting for. Kafka answers in order."""

    mishap: Mishap | None = None
    due: float = 0
    refusal: bytes = b""


class Relay:
    """Clients that are given `address` reach every one of `brokers` through it. Use it in `with`.

    `choose` says what befalls each write, and may be replaced at any time. `dealt` counts them.
    """

    def __init__(
        self,
        brokers: str,
        choose: Callable[[Write], Mishap | None] = lambda _: None,
        late_s: float = 2,
    ) -> None:
        self.choose = choose
        self.dealt: Counter[Mishap] = Counter()
        self._late_s = late_s
        self._ports = {int(each.rpartition(":")[2]): free_port() for each in brokers.split(",")}
        self.address = ",".join(f"{HOST}:{port}" for port in self._ports.values())
        self._listening = threading.Event()
        self._thread = threading.Thread(target=lambda: asyncio.run(self._run()), daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        if not self._listening.wait(30):
            raise TimeoutError(f"the relay could not listen on {self.address}")
        return self

    def __exit__(self, *_: object) -> None:
        self._stop()
        self._thread.join()

    async def _run(self) -> None:
        stopped = asyncio.Event()
        self._stop = partial(asyncio.get_running_loop().call_soon_threadsafe, stopped.set)
        servers = [
            await asyncio.start_server(partial(self._serve, real), HOST, own, limit=_BUFFER_BYTES)
            for real, own in self._ports.items()
        ]
        self._listening.set()
        await stopped.wait()
        for server in servers:
            server.close()

    async def _serve(
        self, port: int, requests: asyncio.StreamReader, client: asyncio.StreamWriter
    ) -> None:
        """When either side hangs up, so does the relay on the other."""
        with closing(client), suppress(asyncio.CancelledError):
            try:
                replies, broker = await asyncio.open_connection(HOST, port, limit=_BUFFER_BYTES)
                owed: asyncio.Queue[_Owed] = asyncio.Queue()
                with closing(broker):
                    async with asyncio.TaskGroup() as both:
                        both.create_task(self._pass_requests(requests, broker, owed))
                        both.create_task(self._pass_replies(replies, client, owed))
            except* (OSError, EOFError):
                pass

    async def _pass_requests(
        self,
        requests: asyncio.StreamReader,
        broker: asyncio.StreamWriter,
        owed: asyncio.Queue[_Owed],
    ) -> None:
        while True:
            request = await _read(requests)
            owed.put_nowait(fate := self._fate(request))
            if fate.mishap is not Mishap.REFUSED:
                await _write(broker, request)

    async def _pass_replies(
        self,
        replies: asyncio.StreamReader,
        client: asyncio.StreamWriter,
        owed: asyncio.Queue[_Owed],
    ) -> None:
        while True:
            mishap, due, refusal = await owed.get()
            reply = refusal or await _read(replies)
            if mishap is Mishap.LOST:
                raise ConnectionAbortedError
            if mishap:
                await asyncio.sleep(due - time.monotonic())
            for real, own in self._ports.items():  # Brokers name each other in many replies.
                reply = reply.replace(_endpoint(real), _endpoint(own))
            await _write(client, reply)

    def _fate(self, raw: bytes) -> _Owed:
        api, version = _API.unpack_from(raw)
        if api != ProduceRequest.API_KEY:
            return _Owed()
        request = ProduceRequest.decode(raw, version=version, header=True)
        topic = request.topic_data[0]
        batch = topic.partition_data[0]
        (sequence,) = _SIZE.unpack_from(batch.records, _SEQUENCE_AT)
        if mishap := self.choose(Write(topic.name, batch.index, sequence)):
            self.dealt[mishap] += 1
        refusal = _refusal(request, version) if mishap is Mishap.REFUSED else b""
        return _Owed(mishap, time.monotonic() + self._late_s, refusal)


def _refusal(request: Any, version: int) -> bytes:
    of_topic = ProduceResponse.TopicProduceResponse
    refused = partial(
        of_topic.PartitionProduceResponse,
        error_code=NotLeaderForPartitionError.errno,
        base_offset=-1,
    )
    responses = [
        of_topic(
            name=topic.name,
            partition_responses=[refused(index=batch.index) for batch in topic.partition_data],
        )
        for topic in request.topic_data
    ]
    response = ProduceResponse(responses=responses, version=version)
    response.with_header(request.header.correlation_id)
    return bytes(response.encode(header=True))


def _endpoint(port: int) -> bytes:
    return HOST.encode() + _SIZE.pack(port)


async def _read(stream: asyncio.StreamReader) -> bytes:
    (size,) = _SIZE.unpack(await stream.readexactly(_SIZE.size))
    return await stream.readexactly(size)


async def _write(stream: asyncio.StreamWriter, message: bytes) -> None:
    stream.write(_SIZE.pack(len(message)) + message)
    await stream.drain()
