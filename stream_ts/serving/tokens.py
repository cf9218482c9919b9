"""Tokens and secrets: where they come from, and what will do as one."""

import os
import re
from pathlib import Path

from stream_ts.errors import StreamTsError

MAKE_ONE = "`openssl rand -hex 32` makes one"
_SOUND = re.compile(r"[!-~]{16,}")


def read_secret(variable: str, file: str | Path | None = None) -> str | None:
    """The text of `file`, or of the file that VARIABLE_FILE names, or else the variable's."""
    if not (file := file or os.environ.get(f"{variable}_FILE")):
        return os.environ.get(variable, "").strip() or None
    try:
        secret = Path(file).read_text(encoding="utf-8-sig", errors="replace").strip()
    except OSError as error:
        raise StreamTsError(f"cannot read {variable} from {file}: {error.strerror}") from None
    if not secret:
        raise StreamTsError(f"{file} is empty, and should hold {variable}: {MAKE_ONE}")
    return secret


def check_secret(variable: str, secret: str) -> str:
    if not _SOUND.fullmatch(secret):
        raise StreamTsError(
            f"{variable} must be 16 or more ASCII characters, without spaces: {MAKE_ONE}"
        )
    return secret
