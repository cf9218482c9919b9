"""Keep what the report needs: some recent requests, and the text of names and of common values.

A value's text is kept only once it has come several times, so a rare one is never more than a hash.
"""

import numpy as np

from stream_ts.compiled import Array, Record, kernel
from stream_ts.learners.contextual.fields import mixed, name_of, unlabelled
from stream_ts.learners.contextual.layout import LABELS, SAMPLE_WORDS, SAMPLES

_PROBES = 4
_COMMON, _MOST_CREDIT = 4, 32


@kernel
def add_sample(weights: Record, features: Array, own: Array) -> None:
    sample = weights.samples[weights.sampled % SAMPLES]
    weights.sampled += 1
    sample.own = min(len(own), max(SAMPLE_WORDS - len(features), SAMPLE_WORDS // 4))
    sample.features = min(len(features), SAMPLE_WORDS - sample.own)
    sample.words.fill(0)
    for at in range(sample.features):
        sample.words[at] = features[at]
    for at in range(sample.own):
        sample.words[sample.features + at] = own[at]


@kernel
def _note(labels: Array, word: np.uint64, text: Array, credit: int) -> None:
    """Count a word in its place or a free one. If there is neither, the weakest loses credit."""
    first = np.int64(mixed(word) % np.uint64(LABELS // _PROBES)) * _PROBES
    label = labels[first]
    for other in labels[first : first + _PROBES]:
        if other.word == word or (label.word != word and other.credit < label.credit):
            label = other
    if label.word != word:
        if label.credit:
            label.credit -= 1
            return
        label.word = word
        label.text.fill(0)
    label.credit = min(label.credit + credit, _MOST_CREDIT)
    if label.credit >= _COMMON:
        for at in range(len(text)):
            label.text[at] = text[at]


@kernel
def add_labels(weights: Record, words: Array) -> None:
    """A name is filed under its bits alone, which no word equals."""
    features = unlabelled(words)
    if len(features) == len(words):
        return
    text, start = words[len(features) :].view(np.uint8), 0
    for index in range(2 * len(features)):
        word, end = features[index // 2], start
        while text[end]:
            end += 1
        if index % 2 == 0:
            _note(weights.labels, np.uint64(name_of(word)), text[start:end], _COMMON)
        elif not name_of(word) & 1:
            _note(weights.labels, word, text[start:end], 1)
        start = end + 1
