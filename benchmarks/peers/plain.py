"""What the Python peers share: their settings, and the bandit itself."""

import os

import numpy as np

BROKER = os.environ["PEER_BROKER"]
GROUP = os.environ["PEER_GROUP"]
INPUT = os.environ["PEER_INPUT"]
OUTPUT = os.environ["PEER_OUTPUT"]
PARTITIONS = int(os.environ["PEER_PARTITIONS"])
STATE = os.environ["PEER_STATE"]
PROMPT = os.environ["PEER_PROMPT"] == "1"
ARMS = [f"arm-{number}" for number in range(int(os.environ["PEER_ARMS"]))]

# By default librdkafka stops fetching for a second whenever its queue fills.
RDKAFKA_CONSUMER = {"fetch.queue.backoff.ms": "10"}
RDKAFKA_PRODUCER = {"linger.ms": "0", "socket.nagle.disable": "true"} if PROMPT else {}

_NUMBERS = {arm: number for number, arm in enumerate(ARMS)}
_rng = np.random.default_rng()


def prior():
    """Each arm's alpha, and each arm's beta."""
    return [[1.0] * len(ARMS), [1.0] * len(ARMS)]


def choose(counts, request):
    arm = ARMS[_rng.beta(counts[0], counts[1]).argmax()]
    return {
        "type": "decision",
        "experiment": request["experiment"],
        "id": request["id"],
        "arm": arm,
    }


def learn(counts, reward):
    counts[0 if reward["won"] else 1][_NUMBERS[reward["shown"]]] += 1
    return counts
