"""Checks that depend on an experiment's settings. The engine and the client both make them."""

from stream_ts import limits
from stream_ts.errors import Refused
from stream_ts.events.messages import Reward
from stream_ts.events.settings import Settings
from stream_ts.events.values import number

_EXPECTED = {
    "binary": '0 or 1 (set reward = "fraction" or "amount" for other values)',
    "fraction": "from 0 to 1",
    "amount": f"from 0 to {limits.REWARD_VALUE:g}",
}


def which_arm() -> Refused:
    return Refused("missing_arm", "a reward for a slate must name its arm")


def reward_value(settings: Settings, reward: Reward) -> float:
    """A reward's value, if the reward is one that the experiment can count."""
    if settings.trial == "reward":
        if reward.arm is None:
            raise Refused("missing_arm", 'with trial = "reward", a reward must name its arm')
    elif reward.id is None:
        raise Refused("missing_id", "a reward must give the id of the decision that it pays")
    value = number(reward.value)
    if value == 1 or value == 0:
        return value
    most = limits.REWARD_VALUE if settings.reward == "amount" else 1
    if settings.reward == "binary" or not 0 <= value <= most:
        raise Refused("bad_value", f"value must be {_EXPECTED[settings.reward]}, not {value:g}")
    return value
