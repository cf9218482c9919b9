"""Every route of the API. The server is built from this table, and so is its OpenAPI document."""

from typing import Any, NamedTuple

from stream_ts.events.settings import Settings
from stream_ts.serving.http import bodies, ofrep
from stream_ts.serving.http.access import Role
from stream_ts.serving.http.bodies import Answer, Logged
from stream_ts.serving.signing import PREFIX

NAME = "{name}"
OBJECT = dict[str, Any]
_ONE = f"/v1/experiments/{NAME}"
_FLAGS = "/ofrep/v1/evaluate/flags"
_SHOWN, _CLICKED = f"{PREFIX}impression/{NAME}", f"{PREFIX}click/{NAME}"


class Route(NamedTuple):
    """`handler` names a method of its group's class. `answer` is None for a reply without JSON."""

    method: str
    path: str
    handler: str
    summary: str
    body: Any = None
    answer: Any = OBJECT
    query: tuple[str, ...] = ()
    role: Role = "caller"
    failure: Any = bodies.Problem


def _post(action: str, summary: str, body: Any, answer: Any = Logged) -> Route:
    return Route("POST", f"{_ONE}/{action}", action, summary, body, answer)


def _link(method: str, path: str, handler: str, summary: str) -> Route:
    return Route(method, path, handler, summary, answer=None, role="anyone")


TRAFFIC = (
    _post("decide", "Choose an arm or a slate", bodies.DecideBody, Answer | list[Answer]),
    _post("record", "Log a choice that the caller made", bodies.RecordBody, bodies.Recorded),
    _post("impression", "Log a showing", bodies.ImpressionBody),
    _post("reward", "Pay a decision, or a user's latest", bodies.RewardBody),
    _post("click", "Another name for reward", bodies.RewardBody),
    Route("POST", "/v1/track", "track", "Pay a goal everywhere", bodies.TrackBody, bodies.Tracked),
)
EXPERIMENTS = (
    Route(
        "PUT", _ONE, "put", "Create an experiment or replace its settings", Settings, role="admin"
    ),
    Route("PATCH", _ONE, "patch", "Change some settings by a merge patch", OBJECT, role="admin"),
    Route("DELETE", _ONE, "delete", "Delete an experiment", None, bodies.Deleted, role="admin"),
    Route("POST", f"{_ONE}/reset", "reset", "Forget all but the settings", role="admin"),
    Route("GET", _ONE, "experiment", "One experiment's report and settings", query=("segment",)),
    Route("GET", f"{_ONE}/history", "history", "Counts for each period"),
    Route("GET", f"{_ONE}/changes", "changes", "Who changed which settings, and when"),
    Route("GET", "/v1/experiments", "report", "The report", query=("segment", "after", "limit")),
    Route(
        "GET",
        "/v1/status",
        "status",
        "A list of experiments, the workers' state, and what the caller may do",
        query=("search", "sort", "offset", "limit"),
    ),
    Route("GET", "/v1/rejects", "rejects", "The latest rejects"),
)
OFREP = tuple(
    Route("POST", path, handler, summary, ofrep.Evaluate, answer, failure=ofrep.Failure)
    for path, handler, summary, answer in (
        (f"{_FLAGS}/{NAME}", "flag", "Choose, for OpenFeature", ofrep.Evaluation),
        (_FLAGS, "flags", "Every flag, with nothing logged", ofrep.Evaluations),
    )
)
LINKS = (
    _link("GET", _SHOWN, "shown", "Count an impression, and give a pixel"),
    _link("POST", _SHOWN, "shown", "Count an impression from a beacon"),
    _link("GET", _CLICKED, "clicked", "Count a click, and lead on to the arm's url"),
    _link("POST", _CLICKED, "clicked", "Count a click from a beacon"),
)
ROUTES = (*TRAFFIC, *EXPERIMENTS, *OFREP, *LINKS)
