"""Whether an experiment has found its answer."""

from stream_ts.compiled import Array


def verdict(evidence: Array, posteriors: Array, p_best: list[float]) -> str:
    return "winner" if max(p_best) > 0.9999 and evidence["tries"].sum() > 0 else "collecting"
