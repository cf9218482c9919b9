import numpy as np
import pytest

from stream_ts.errors import Refused
from stream_ts.events import features
from stream_ts.events.features import check, flat, words

EVERY_KIND = {
    "device": "phone",
    "hour": 14,
    "returning": True,
    "tags": ["golf", "wine"],
    "geo": {"country": "DE", "city": None},
    "taste": [0.5, -1],
    "unknown": float("nan"),
}


def nested(depth):
    return {"a": nested(depth - 1) if depth > 1 else 1}


def test_json_of_any_shape_becomes_one_word_for_each_value():
    assert flat(EVERY_KIND) == [
        ("device", "phone"),
        ("hour", 14),
        ("returning", "true"),
        ("tags", "golf"),
        ("tags", "wine"),
        ("geo.country", "DE"),
        ("taste[0]", 0.5),
        ("taste[1]", -1),
    ]
    assert len(set(np.frombuffer(words(EVERY_KIND), "<u8"))) == 8


def test_labels_follow_the_same_words():
    plain, labelled = words(EVERY_KIND), words(EVERY_KIND, labelled=True)
    assert labelled.startswith(plain + b"device\0phone\0hour\0\0")
    assert np.frombuffer(labelled, "<u8")[-1] == 8


@pytest.mark.parametrize("number", [0, -3, 1e-300, 1e305, 1_798_906_612, 1_798_906_612_345])
def test_a_number_of_any_size_keeps_eight_digits(number):
    word = np.frombuffer(words({"x": number}), "<u8")
    assert (word << np.uint64(24)).view("<f8")[0] == pytest.approx(number, rel=1e-8, abs=0)


@pytest.mark.parametrize("use", [words, check, lambda given: words(given, labelled=True)])
@pytest.mark.parametrize(
    ("make", "limit", "message"),
    [
        (lambda n: {"x": [1.0] * n}, features.VALUES, "more than 2048 values"),
        (lambda n: dict.fromkeys(map(str, range(n)), 1), features.VALUES, "more than 2048 values"),
        (lambda n: {"x" * n: 1}, features.NAME_CHARS, "257 characters"),
        (lambda n: {"x": "y" * n}, features.TEXT_CHARS, "8193 characters"),
        (lambda n: {"x": 2**n}, 1022, "send it as text"),
        (nested, features.DEPTH, "nests more than 16"),
    ],
)
def test_features_at_a_limit_pass_and_past_it_are_refused(use, make, limit, message):
    use(make(limit))
    with pytest.raises(Refused, match=message):
        use(make(limit + 1))
