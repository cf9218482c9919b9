"""What a column's name suggests. `roles` weighs that against the column's values."""

import re
from functools import lru_cache

# For each role, whole names from the likeliest down. Those on one line are equals.
_WHOLE = {
    "arm": [
        "arm",
        "armid action actionid item itemid variant variation ad adid creativeid",
    ],
    "reward": ["reward", "click clicked isclick conversion converted outcome revenue"],
    "propensity": ["propensity", "propensityscore pscore probability prob actionprob"],
    "time": ["timestamp", "ts", "datetime", "eventtime", "date", "time", "createdat"],
    "position": ["position", "pos slot"],
    "segment": ["segment"],
    "id": ["id", "requestid decisionid eventid impressionid", "auctionid bidid"],
    "experiment": ["experiment", "experimentid", "test", "testid"],
}
# Nouns that a name may be, or end in: "Link clicks" and "click_count" both come down to "click".
_NOUNS = {
    "arm": "arm variant variation ad creative headline subject banner action item title",
    "reward": "reward click conversion win success purchase order signup install lead booking "
    "transaction converted clicked purchased subscribed bought open conv result sale revenue",
    "tries": "impression impr imp view visitor trial try session visit user pageview delivered "
    "sent send recipient exposure exposed participant shown display sample reach",
    "losses": "failure loss",
    "propensity": "propensity pscore",
    "time": "timestamp datetime date time at hour day week month",
    "experiment": "experiment test exp",
}
_GROUP = re.compile(
    r"(ab|test|abtest|exp|experiment|experimental|split|treatment|user|assigned|contreat)?"
    r"(group|grp|version|bucket|treatment|condition|cell|cohort|assignment)s?|subjectline|name"
)
_FILLERS = {"id", "name", "key", "label", "code", "count", "total", "sum", "num", "number", "no"}
_RATES = {"rate", "ratio", "ctr", "cvr", "cr", "mean", "avg", "average", "per", "pct", "percent"}
_COSTS = {"cost", "cpc", "cpm", "cpa", "share", "duration"}
_AMOUNTS = {"revenue", "value", "amount", "sale", "spend", "profit", "earning", "gmv"}
_COUNTS = {"count", "n", "freq", "frequency", "cnt", "num"}
_SIZES = {"weight", "total", "size"}
_HARMS = r"cost|loss|bounce|churn|error|fail|unsub|cancel|refund|latency|time|duration|regret"
_NEGATIONS = {"not", "non", "no"}
_IRREGULAR = {"tries": "try", "successes": "success", "losses": "loss"}
_LAST_WHOLE, _NOUN, _LAST_NOUN = 10, 100, 1000
_CACHED = 4096


@lru_cache(_CACHED)
def key(name: str) -> str:
    """A name without its case, spaces and punctuation."""
    return re.sub(r"[\W_]+", "", name.casefold()) or name


@lru_cache(_CACHED)
def words(name: str) -> tuple[str, ...]:
    """A name's words, in the singular, without a remark in brackets."""
    plain = re.sub(r"(?<=.)[(\[].*?[)\]]", "", _leaf(name))
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", plain)
    return tuple(map(_singular, re.findall(r"[^\W_]+", spaced.casefold())))


def _leaf(name: str) -> str:
    """Of a path such as "properties.variant", the last step."""
    return re.sub(r"^\S{4,}\.(?=[^\W\d]{3})", "", name)


def _singular(word: str) -> str:
    return _IRREGULAR.get(word) or re.sub(r"(?<=\w[^su])s$", "", word)


def _core(name: str) -> list[str]:
    return [word for word in words(name) if word not in _FILLERS] or list(words(name))


def rank(role: str, name: str) -> int | None:
    """How well a name fits a role: the less the better, and None for not at all."""
    for place, equals in enumerate(_WHOLE.get(role, ())):
        if key(name) in equals.split():
            return place
    if key(name) == "keyevents":  # Google Analytics' word for conversions.
        return rank(role, "conversions")
    core, nouns = _core(name), _NOUNS.get(role, "").split()
    if role == "arm" and (_GROUP.fullmatch("".join(core)) or _GROUP.fullmatch(key(name))):
        return _NOUN + len(nouns) + (key(name) == "name")
    if role == "losses" and len(core) > 1 and core[0] in _NEGATIONS:
        return rank("reward", core[-1])
    if not core or core[-1] not in nouns or is_rate(name) or {*core} & (_COSTS | _NEGATIONS):
        return None
    place = nouns.index(core[-1])
    if role == "arm" and len(core) > 1:  # "Chosen arm" is one, and "Total ads" is not.
        return None if is_plural(name) else _LAST_NOUN + place
    if role in ("reward", "tries"):  # "Link clicks" comes before "Orders".
        return _NOUN + 2 * place + (len(core) > 1)
    return (_NOUN if len(core) == 1 else _LAST_NOUN) + place


def is_usual(role: str, name: str) -> bool:
    """Whether the name alone settles it."""
    place = rank(role, name)
    return place is not None and place < _LAST_WHOLE


def is_plural(name: str) -> bool:
    """Whether it names several things, as "Clicks" and "click_count" do."""
    counted = {*words(name)} & {"count", "total", "sum", "num", "n"}
    return bool(counted or re.search(r"[^su]s(?![a-z])", _leaf(name).casefold()))


def is_rate(name: str) -> bool:
    return bool({*words(name)} & _RATES or re.search(r"%| / ", name))


def is_amount(name: str) -> bool:
    return bool({*words(name)} & _AMOUNTS)


def is_count(name: str) -> bool:
    """Whether it says only "how many", and not of what."""
    return bool(words(name)) and {*words(name)} <= _COUNTS | _SIZES


def is_only_a_count(name: str) -> bool:
    """Unlike "total" or "weight", which may measure one try."""
    return is_count(name) and bool({*words(name)} & _COUNTS)


def is_harm(name: str) -> bool:
    """Whether less of it is better."""
    return bool(re.search(_HARMS, key(name)))


def is_running_total(name: str) -> bool:
    return bool({*words(name)} & {"cumulative", "cum", "cumul", "running", "cumsum"})


def is_stamp(name: str) -> bool:
    """Whether it says when a record was made, which in a report is not when its tries were."""
    return bool({*words(name)} & {"created", "updated", "modified", "added", "exported"})


def is_id(name: str) -> bool:
    return bool(re.search(r"(id|uuid|guid)$", key(name))) or key(name) in ("user", "visitor")


def is_impressions(name: str) -> bool:
    return _core(name)[-1:] in (["impression"], ["impr"], ["imp"], ["try"], ["trial"])
