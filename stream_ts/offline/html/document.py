"""A whole page: its title, what it was made from, the command's notes, and then its parts."""

import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass, field
from importlib.resources import files
from pathlib import Path

from markupsafe import Markup

from stream_ts.errors import StreamTsError
from stream_ts.offline.html.markup import aside, name, tag

_PAGE = Markup("""<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>{title}</title>
<style>{style}</style>
</head>
<body>
<main>
{body}
</main>
</body>
</html>
""")
_NOTES_OPEN = 8
_NOTES_KEPT = 1000
_ESCAPE = re.compile(r"\\(?:x[0-9a-f]{2}|u[0-9a-f]{4}|U000[0-9a-f]{5})")
_REORDERING = {"LRE", "RLE", "LRO", "RLO", "PDF", "LRI", "RLI", "FSI", "PDI"}


@dataclass
class Provenance:
    """The command that makes a page, with the options it was given and the notes it printed."""

    command: str
    defaults: str = ""
    notes: list[str] = field(default_factory=list)
    notes_left_out: int = 0

    def keep(self, message: str) -> None:
        """Of a flood of notes, the first are kept, and the last, which sum up."""
        self.notes += message.splitlines()
        if (excess := len(self.notes) - _NOTES_KEPT) > 0:
            del self.notes[_NOTES_KEPT // 2 : _NOTES_KEPT // 2 + excess]
            self.notes_left_out += excess


def write_page(
    path: Path, title: str, made: Provenance, parts: Iterable[Markup], first: Iterable[Markup] = ()
) -> None:
    """`first` comes straight after the title, before even the notes."""
    body = [tag("h1", name(title)), *first, _provenance(made), *parts]
    style = Markup(files(__package__).joinpath("style.css").read_text("utf-8"))
    page = _PAGE.format(title=title, style=style, body=Markup("\n").join(body))
    try:
        path.write_text(page, encoding="utf-8", errors="replace")
    except OSError as error:
        raise StreamTsError(f"cannot write {path}: {error.strerror}") from None


def as_typed(sentence: str) -> str:
    """A sentence made for a terminal, with the joiners and spaces in its names put back."""

    def restore(escape: re.Match[str]) -> str:
        char = chr(int(escape[0][2:], 16))
        is_harmless = unicodedata.bidirectional(char) not in _REORDERING
        return char if is_harmless and unicodedata.category(char) in ("Cf", "Zs") else escape[0]

    return _ESCAPE.sub(restore, sentence)


def _provenance(made: Provenance) -> Markup:
    parts = [tag("p", "Made by ", tag("code", name(made.command)))]
    if made.defaults:
        parts.append(aside("By default: ", tag("code", made.defaults)))
    notes = [tag("li", as_typed(note)) for note in made.notes]
    if made.notes_left_out:
        gap = f"{made.notes_left_out:,} more notes are left out here. The terminal has them all."
        notes.insert(_NOTES_KEPT // 2, tag("li", gap))
    if len(notes) > _NOTES_OPEN:
        half = _NOTES_OPEN // 2
        summary = tag("summary", f"{len(made.notes) + made.notes_left_out - _NOTES_OPEN:,} more")
        notes[half:-half] = [tag("li", tag("details", summary, tag("ul", *notes[half:-half])))]
    if notes:
        parts.append(tag("ul", *notes))
    return tag("div", *parts, class_="card", id="provenance")
