"""Checks that depend on an experiment's settings. The engine and the client both make them."""

from stream_ts import limits
from stream_ts.errors import Refused
from stream_ts.events.messages import RULES, Reward
from stream_ts.events.settings import Settings
from stream_ts.events.values import number, text


def which_arm() -> Refused:
    return Refused("missing_arm", "a reward for a slate must name its arm")


def other_goal(settings: Settings, reward: Reward) -> str | None:
    """The goal that a reward is for, unless it is the one that is optimised."""
    if reward.goal is None or not settings.goals:
        return None
    goal, goals = text(reward.goal), settings.goal_names()
    if goal not in goals:
        raise Refused(
            "unknown_goal",
            f"goal must be one of the experiment's ({', '.join(goals):.200}), not {goal!r}",
            "goal",
        )
    return None if goal == goals[0] else goal


def adds_up(settings: Settings, reward: Reward, rules: int = RULES) -> bool:
    """Whether a reward is part of a sum. A binary goal's is, and it wins while that is above 0."""
    if rules < RULES or settings.trial == "reward":
        return False
    if reward.goal is None or not settings.goals:
        return settings.reward == "amount"
    return other_goal(settings, reward) is not None or settings.reward != "fraction"


def reward_value(settings: Settings, reward: Reward, rules: int = RULES) -> float:
    """A reward's value, if the reward is one that the experiment can count."""
    if settings.trial == "reward":
        if reward.arm is None:
            raise Refused("missing_arm", 'with trial = "reward", a reward must name its arm')
    elif reward.id is None and reward.user is None:
        raise Refused(
            "missing_id", "a reward must give the id of the decision that it pays, or its user"
        )
    value, is_summed = number(reward.value), adds_up(settings, reward, rules)
    if value == 1 or value == 0:
        return value
    most = limits.REWARD_VALUE if is_summed or settings.reward == "amount" else 1
    least = -most if is_summed else 0
    if settings.reward == "binary" and not is_summed:
        expected = '0 or 1 (set reward = "fraction" or "amount" for other values)'
    elif least <= value <= most:
        return value
    else:
        expected = f"from {least:g} to {most:g}"
    raise Refused("bad_value", f"value must be {expected}, not {value:g}")
