"""Whether sticky users stay put through a worker's death, and how long a first visit takes."""

import http.client
import json
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from random import Random
from typing import Any

import msgspec

from benchmarks.lab import Lab, require
from benchmarks.latency import spread
from benchmarks.plan import Plan
from benchmarks.systems import Service, services
from benchmarks.tables import figures_table, table
from benchmarks.workloads import Workload
from stream_ts import Client
from stream_ts.local.broker import LocalKafka
from stream_ts.local.ports import HOST

NAMES = ["sticky"]
_SETTINGS = {"sticky": True, "window": "1d", "holdout": {"arm": "arm-0", "share": 0.1}}
_STICKY = Workload("sticky users", arms=5, settings=_SETTINGS)
_FIRST_VISITS = 3_000
_USERS, _THREADS, _CLIENTS, _SERVERS = 100_000, 16, 3, 2
# A front end: given an experiment and a user, it gives the decision.
Front = Callable[[str, str], dict[str, Any]]
_own = threading.local()


def run(kafka: LocalKafka, plan: Plan) -> Iterator[str]:
    with Lab(kafka, _STICKY) as lab, services(lab, workers=2) as workers, ExitStack() as stack:
        servers = [stack.enter_context(Service(lab, "serve")) for _ in range(_SERVERS)]
        for server in servers:
            server.wait_ready()
        where = kafka.address, lab.name, lab.connection.security
        clients = [stack.enter_context(Client(*where)) for _ in range(_CLIENTS)]
        fronts: list[Front] = [partial(_in_process, client) for client in clients]
        fronts += [partial(_over_http, server.port) for server in servers]

        count = round(_FIRST_VISITS * plan.scale) + 1
        waits = {
            "Client": _first_visits(fronts[0], count),
            "HTTP": _first_visits(fronts[-1], count),
        }
        yield figures_table(
            "A sticky user's first visit",
            [[spread(title, each, p99_ms=25)] for title, each in waits.items()],
            f"{count:,} new users, one after another, after as many again to warm up.",
        )
        yield _moves(fronts, clients[0], workers[0].kill, plan.events(_USERS))


def _in_process(client: Client, experiment: str, user: str) -> dict[str, Any]:
    return msgspec.to_builtins(client.decide(experiment, user=user))


def _over_http(port: int, experiment: str, user: str) -> dict[str, Any]:
    server = vars(_own).setdefault(port, http.client.HTTPConnection(HOST, port))
    server.request(
        "POST", f"/v1/experiments/{experiment}/decide", json.dumps({"user": user}).encode()
    )
    return json.loads(server.getresponse().read())


def _first_visits(front: Front, count: int) -> list[float]:
    waits = []
    for number in range(2 * count):
        start = time.perf_counter()
        front(_experiment(number), f"timed-{id(front)}-{number}")
        waits.append(time.perf_counter() - start)
    return waits[count:]


def _experiment(user: int) -> str:
    return _STICKY.names[user % _STICKY.experiments]


def _moves(fronts: list[Front], payer: Client, kill: Callable[[], None], users: int) -> str:
    """Each user comes, is back at once, again a little later, and again at the end."""
    seen: dict[int, tuple[str, bool]] = {}
    moved: set[int] = set()

    def visits(order: list[int], seed: int) -> Counter[str]:
        rng, tally = Random(seed), Counter[str]()
        for user in order:
            is_new = user not in seen
            if is_new and user == users // 3:
                kill()
            decision = rng.choice(fronts)(_experiment(user), f"user-{user}")
            shown = decision["arm"], decision.get("holdout", False)
            if seen.setdefault(user, shown) != shown:
                moved.add(user)
            tally.update(["visits", *["provisional"] * decision.get("provisional", False)])
            if is_new and rng.random() < 0.1 + int(shown[0][-1]) / 100:  # So that models move.
                payer.reward(_experiment(user), decision["id"])
        return tally

    def order(thread: int) -> list[int]:
        own = list(range(thread, users, _THREADS))
        soon = [own[at - back] for at in range(len(own)) for back in (0, 0, 100) if at >= back]
        return soon + own

    with ThreadPoolExecutor(_THREADS) as pool:
        tally = sum(pool.map(visits, map(order, range(_THREADS)), range(_THREADS)), Counter())
    require(tally["provisional"], "no visit met the dead worker, so the run shows nothing")
    verdict = "none: " + ("**missed**" if moved else "met")
    counts = len(seen), tally["visits"], tally["provisional"], len(moved)
    return table(
        "Sticky users through a takeover",
        ["Users", "Visits", "Provisional", "Users who moved", "Target"],
        [[*(f"{count:,}" for count in counts), verdict]],
        f"Each visit goes to any of {_CLIENTS} clients and {_SERVERS} servers. One of two workers "
        "is killed when a third of the users have come. A move is a change of arm or of holdout "
        "group, as the visitor saw it.",
    )
