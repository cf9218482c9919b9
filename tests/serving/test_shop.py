"""A small shop, end to end. Its books are kept with none of the product's code."""

from collections import Counter, defaultdict
from random import Random

from tests.serving.install import Site, path_of
from tests.support import wait_for

SETTINGS = {
    "arms": {arm: {"payload": f"{arm}.png"} for arm in ("red", "green", "blue")},
    "sticky": True,
    "window": "1h",
    "reward": "amount",
    "goals": ["purchase"],
    "holdout": {"arm": "red", "share": 0.2},
}


class Shop:
    """Sends each visit and order to any of its web processes, and notes what visitors saw."""

    def __init__(self, servers, client):
        self.seen = {}
        self.tries = Counter()
        self.orders = defaultdict(float)
        self.provisional = 0
        self._servers, self._client, self._rng = servers, client, Random(1)

    def visit(self, users):
        """Returns the users who saw another banner than the last time."""
        moved = set()
        for user in users:
            if server := self._rng.choice([*self._servers, None]):
                answer = server.post("banner", "decide", user=user)
                arm, payload, unsure = answer["arm"], answer["payload"], "provisional" in answer
            else:
                answer = self._client.decide("banner", user=user)
                arm, payload, unsure = answer.arm, answer.payload, answer.provisional
            assert payload == f"{arm}.png"
            self.provisional += unsure
            if self.seen.get(user) != arm:
                self.tries[arm] += 1
                moved |= {user} & self.seen.keys()
            self.seen[user] = arm
        self._client.flush(90)
        return moved

    def pay(self, users, value, kind):
        for user in users:
            order = {"user": user, "goal": "purchase", "value": value, "reward_id": f"{kind}{user}"}
            for server in self._servers:  # The second is a retry.
                server.ok("POST", "/v1/track", order)
            self.orders[user, self.seen[user]] += value

    def books(self):
        sums = {arm: [s for (_, a), s in self.orders.items() if a == arm] for arm in self.tries}
        return {
            arm: (self.tries[arm], sum(s > 0 for s in sums[arm]), sum(sums[arm])) for arm in sums
        }

    def report(self):
        arms = self._servers[0].ok("GET", path_of("banner"))["arms"]
        return {arm: (a["selections"], a["wins"], a["reward_total"]) for arm, a in arms.items()}

    def change(self, patch):
        revision = self._servers[0].ok("PATCH", path_of("banner"), patch)["revision"]
        wait_for(lambda: self._servers[1].ok("GET", path_of("banner"))["revision"] == revision)
        wait_for(lambda: self._client.model("banner").revision == revision)


def test_a_shops_books_agree_with_the_report_after_a_worker_is_killed(connection, processes):
    worker = processes.worker(connection, "--partitions", 1)
    servers = [Site(connection, processes.server(connection).port) for _ in range(2)]
    servers[0].create("banner", **SETTINGS)
    servers[1].wait_until_known("banner")
    with servers[0].client() as client:
        shop = Shop(servers, client)
        assert not shop.visit(range(150))
        shop.pay(range(0, 150, 5), 10, "first-")
        shop.pay(range(0, 150, 10), 500, "second-")
        assert not shop.visit(range(200))

        worker.kill()
        shop.provisional = 0
        assert not shop.visit([*range(260), *range(200, 260)])
        assert shop.provisional >= 60
        shop.pay(range(200, 260, 4), 25, "in-the-outage-")
        shop.pay([5, 10], -10, "refund-")
        processes.worker(connection)
        wait_for(lambda: shop.report() == shop.books(), what=shop.books())
        assert not shop.visit(range(260))

        on_green = {user for user, arm in shop.seen.items() if arm == "green"}
        shop.change({"arms": {"green": {"paused": True}}})
        assert shop.visit(range(260)) == on_green != set()
        shop.pay(sorted(on_green)[:5], 7, "after-the-pause-")
        books = shop.books()
        wait_for(lambda: shop.report() == books, what=books)

        shop.change({"winner": "blue"})
        shop.visit(range(300))
        assert set(shop.seen.values()) == {"blue"}
        shop.change({"seed": 1})  # Every visit has now been read.
        assert shop.report() == books
