"""Other systems doing the plain job, each a program that imports nothing of stream_ts.

The plain job keeps Beta counts for each experiment, takes one draw an arm for each request, and
writes one decision record. A reward names its arm. There is no join, no removal of repeats and no
propensity. Each program reads its settings from PEER_BROKER, PEER_GROUP, PEER_INPUT, PEER_OUTPUT,
PEER_ARMS, PEER_PARTITIONS and PEER_STATE (a folder). PEER_PROMPT=1 asks for low latency.
"""
