"""Decisions and rejects as records, none of them too large for its topic."""

from msgspec.structs import replace

from stream_ts import limits
from stream_ts.engine.routing import CUT_SHORT
from stream_ts.events.codec import encode
from stream_ts.events.messages import Decision, Reject


def encode_decisions(decisions: list[Decision]) -> list[bytes]:
    """A decision is an event too, so it may be no larger than one."""
    encoded = list(map(encode, decisions))
    if max(map(len, encoded)) > limits.EVENT_BYTES:
        for index, decision in enumerate(decisions):
            if len(encoded[index]) > limits.EVENT_BYTES:  # Its request has all that is left out.
                bare = replace(decision, features=None, candidates=None, eligible=None)
                encoded[index] = encode(bare)
    return encoded


def encode_reject(reject: Reject, limit: int) -> bytes:
    """With as much of the original as fits. In JSON text a byte can take six, and in base64 4/3."""
    reject.truncated |= reject.message.endswith(CUT_SHORT)
    if len(encoded := encode(reject)) <= limit:
        return encoded
    original = reject.original_base64 or (reject.original or "").encode()
    bare = replace(reject, original=None, original_base64=b"", truncated=True)
    kept = original[: (limit - len(encode(bare))) // 4 * 3]
    truncated = reject.truncated or len(kept) < len(original)
    return encode(replace(bare, original_base64=kept, truncated=truncated))
