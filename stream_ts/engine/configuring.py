"""Put new settings into an experiment's profile and arrays."""

from stream_ts import limits
from stream_ts.engine.entry import Entry
from stream_ts.engine.folding import fold_arms, fold_segments, most_segments
from stream_ts.errors import Refused
from stream_ts.events import features
from stream_ts.events.messages import RULES
from stream_ts.events.settings import Settings
from stream_ts.join.store import Store
from stream_ts.learners.contract import Learner, learner_named
from stream_ts.learners.layout import TICKS_PER_WINDOW
from stream_ts.model.model import policy_of
from stream_ts.trial import REWARDS, TRIALS

_GOALS_EVER = 4 * limits.GOALS


def learner_for(settings: Settings, rules: int) -> Learner:
    return learner_named(settings.learner if rules == RULES else "textbook")


def check_fits(entry: Entry | None, settings: Settings, rules: int) -> None:
    """Refuse settings that cannot be applied, before anything is changed."""
    for arm in settings.arm_map().values():
        features.check(arm.features or {})
    if entry is None:
        return
    if len({*entry.profile.goals, *settings.goal_names()[1:]}) > _GOALS_EVER:
        raise Refused(
            "too_many_goals",
            f"experiment {entry.name!r} would have had more than {_GOALS_EVER} goals: reset it",
        )
    if rules < RULES:
        check_first_limits(entry, len(entry.arms | settings.arm_map()), len(entry.segments))


def check_first_limits(entry: Entry, arms: int, segments: int) -> None:
    """Version 1 of the rules folded nothing away."""
    if arms > limits.ARMS:
        raise Refused("too_many_arms", f"experiment {entry.name!r} would have had {arms} arms")
    if segments > most_segments(arms, arms):
        raise too_many_segments(entry, segments)


def too_many_segments(entry: Entry, segments: int) -> Refused:
    return Refused(
        "too_many_segments",
        f"experiment {entry.name!r} would have {segments} segments of {len(entry.settings.arms)} "
        f"arms, and the limits are {limits.SEGMENTS} segments and {limits.ARMS_TIMES_SEGMENTS} "
        "arms times segments: use coarser segments",
    )


def add_arms(
    entry: Entry, store: Store, named: Settings, live: Settings, time: int, rules: int
) -> None:
    """Give a place to each arm that is `named`. Those that are not `live` are retired."""
    profile, playing = entry.profile, live.arm_map()
    for arm in entry.arms | named.arm_map():
        if arm in playing:
            profile.retired.pop(arm, None)
        elif arm in entry.arms:
            profile.retired.setdefault(arm, time)
    if rules == RULES:
        fold_arms(entry, store, len(playing), time)
    added = [arm for arm in named.arm_map() if arm not in entry.arms]
    free = [number for number, arm in enumerate(profile.arms) if not arm]
    more = range(len(profile.arms), len(profile.arms) + len(added) - len(free))
    if rules == RULES:
        fold_segments(entry, store, most_segments(len(playing), len(profile.arms) + len(more)))
    numbers = [*free, *more][: len(added)]
    profile.arms += [""] * len(more)
    for number, arm in zip(numbers, added, strict=True):
        profile.arms[number] = arm
        if arm not in playing:
            profile.retired[arm] = time
    entry.renamed()
    entry.bandit.grow("arm", len(profile.arms))
    entry.cells()["prior"][[*free, *more]] = named.prior or 1


def apply_settings(entry: Entry, settings: Settings, time: int) -> None:
    """Its arms must have their places."""
    profile, bandit, fields = entry.profile, entry.bandit, entry.bandit.fields
    before, profile.settings, profile.settings_time = profile.settings, settings, time
    if fields["window"] != settings.window_ms() or settings.trial != before.trial:
        _forget_delays(entry, settings.window_ms())
    if settings.reward != "amount" and before.reward == "amount":
        cells = bandit.used("cells")
        cells["total"] = cells["squares"] = cells["hits"].sum(axis=2)
    if settings.holdout and settings.holdout != profile.lift_holdout:
        bandit.arrays["periods"]["lift"], fields["lift_since"] = 0, time
        profile.lift_holdout = settings.holdout
    if settings.arms != before.arms:
        bandit.arrays["checks"][:], fields["checked"] = 0, 0
    profile.goals += [goal for goal in settings.goal_names()[1:] if goal not in profile.goals]
    bandit.grow("goal", len(profile.goals))
    write_settings(entry)


def write_settings(entry: Entry) -> None:
    """Copy the profile's settings to where kernels read them."""
    settings, fields = entry.profile.settings, entry.bandit.fields
    fields["half_life"], fields["has_exploration"] = (
        settings.half_life_ms(),
        bool(settings.exploration),
    )
    fields["trial"], fields["reward"] = TRIALS[settings.trial], REWARDS[settings.reward]
    fields["policy"] = policy_of(entry.name, settings, entry.arms)
    cells, given = entry.cells(), settings.arm_map()
    numbers, priors = (
        [entry.arms[arm] for arm in given],
        [arm.prior or settings.prior for arm in given.values()],
    )
    cells["playing"] = False
    cells["playing"][numbers] = [not arm.paused for arm in given.values()]
    cells["prior"][numbers] = [prior or (1, 1) for prior in priors]
    cells["has_prior"][numbers] = [prior is not None for prior in priors]
    cells["value"][numbers] = [arm.value for arm in given.values()]


def _forget_delays(entry: Entry, window: int) -> None:
    """Start the delay curve afresh on the scale of a new window."""
    fields, arrays = entry.bandit.fields, entry.bandit.arrays
    fields["window"], fields["tick"] = window, -(-window // TICKS_PER_WINDOW)
    fields["tried"] = fields["recent"] = fields["delays"] = arrays["cells"]["unpaid"] = 0
    arrays["segments"]["tick"] = arrays["cells"]["tick"] = fields["clock"] // fields["tick"]
