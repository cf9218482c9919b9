"""OpenFeature's remote evaluation protocol: a flag is an experiment, and a variant is an arm."""

from typing import Any

from msgspec import Struct

from stream_ts.errors import Refused
from stream_ts.events.messages import Request
from stream_ts.events.values import text
from stream_ts.serving.choice import Choice
from stream_ts.serving.decider import Decider
from stream_ts.serving.drawer import Drawer, as_choice
from stream_ts.serving.encoding import checked
from stream_ts.serving.http.bodies import ARRAY_LENGTH, read_body
from stream_ts.serving.http.replies import reply
from stream_ts.serving.http.wire import Call, Reply
from stream_ts.serving.sticky import Visit

_CODES = {
    "unknown_experiment": "FLAG_NOT_FOUND",
    "bad_json": "PARSE_ERROR",
    "missing_user": "TARGETING_KEY_MISSING",
    "no_eligible_arm": "GENERAL",
}


class Evaluate(Struct):
    """`targetingKey` in the context is the user, and the rest are the features."""

    context: dict[str, Any] = {}


class Evaluation(Struct):
    """`value` is the arm's payload, or else its name. `metadata.id` is the decision's id."""

    key: str
    variant: str
    value: Any
    reason: str
    metadata: dict[str, str | float | bool]


class Failure(Struct, rename="camel", omit_defaults=True):
    error_code: str
    error_details: str
    key: str | None = None


class Evaluations(Struct):
    flags: list[Any]


class Ofrep:
    def __init__(self, decider: Decider) -> None:
        self._decider = decider

    async def flag(self, call: Call) -> Reply:
        """A decision, which is logged in the background."""
        try:
            drawer = self._decider.drawer(call.name)
            made = self._decider.decide(drawer, _request(drawer, _context(call)))
        except Refused as refusal:
            status = 404 if refusal.reason == "unknown_experiment" else 400
            return reply(_failure(refusal, call.name), status)
        return reply(_evaluation(drawer, await made.arrival() if isinstance(made, Visit) else made))

    def flags(self, call: Call) -> Reply:
        """Every flag. They may never be shown, so none is logged: `/record` those that are."""
        names = self._decider.backend.feed.models
        try:
            context = _context(call)
        except Refused as refusal:
            return reply(_failure(refusal), 400)
        if len(names) > ARRAY_LENGTH:
            limit = f"there are {len(names)} experiments, and at most {ARRAY_LENGTH} are evaluated"
            return reply(Failure("GENERAL", f"{limit} at once: ask for each by its name"), 400)
        return reply(Evaluations([self._preview(name, context) for name in sorted(names)]))

    def _preview(self, name: str, context: Request) -> Evaluation | Failure:
        drawer = self._decider.drawer(name)
        try:
            choice = as_choice(self._decider.preview(drawer, _request(drawer, context)))
        except Refused as refusal:
            return _failure(refusal, name)
        choice.id = self._decider.new_id()
        return _evaluation(drawer, drawer.dressed(choice))


def _context(call: Call) -> Request:
    features = read_body(call.body, Evaluate).context
    user = features.pop("targetingKey", None)
    return checked(Request("any", 0, user=None if user == "" else user, features=features or None))[
        1
    ]


def _request(drawer: Drawer, context: Request) -> Request:
    model = drawer.model
    if model.settings.sticky and context.user is None:
        raise Refused("missing_user", f"{model.name!r} is sticky, so it needs a targetingKey")
    return Request(model.name, "", user=context.user, features=context.features)


def _evaluation(drawer: Drawer, choice: Choice) -> Evaluation:
    arm, links = text(choice.arm), choice.links
    metadata = {
        "id": choice.id,
        "propensity": choice.propensity,
        "holdout": choice.holdout,
        "returning": choice.returning,
        "provisional": choice.provisional,
        "impression": links and links.impression,
        "click": links and links.click,
    }
    return Evaluation(
        drawer.model.name,
        arm,
        arm if choice.payload is None else choice.payload,
        "SPLIT" if drawer.model.settings.winner is None else "STATIC",
        {name: value for name, value in metadata.items() if value},
    )


def _failure(refusal: Refused, key: str | None = None) -> Failure:
    return Failure(_CODES.get(refusal.reason, "INVALID_CONTEXT"), refusal.message, key)
