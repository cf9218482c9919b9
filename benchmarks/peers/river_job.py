"""Prints how many times a second river chooses an arm and updates it. Arguments: arms, seconds."""

import random
import sys
import time

from river import bandit, proba

_ROUNDS = 100

if __name__ == "__main__":
    arms, seconds = list(range(int(sys.argv[1]))), float(sys.argv[2])
    policy = bandit.ThompsonSampling(reward_obj=proba.Beta(), seed=0)
    outcomes = [random.random() < 0.1 for _ in range(_ROUNDS)]
    done, start = 0, time.perf_counter()
    while (elapsed := time.perf_counter() - start) < seconds:
        for won in outcomes:
            policy.update(policy.pull(arms), won)
        done += _ROUNDS
    print(done / elapsed)
