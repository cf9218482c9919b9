"""Fails when a new Faust or aiokafka changes what the worker overrides or reaches into."""

import ast
import inspect

import aiokafka
import faust
import pytest
from faust.transport.drivers import aiokafka as driver

from stream_ts.kafka.follower import Follower
from stream_ts.worker import faust_internals as ours
from stream_ts.worker.table import StateTable

# The methods that each class adds. Every other one must override one of Faust's.
ADDED = {
    ours._Daemon: set(),
    ours._Thread: {"fetch", "commit_for_show"},
    ours.BatchConsumer: {"commit_for_show"},
    ours.BatchApp: {"failure"},
    ours.Inputs: set(),
    ours.PassThrough: set(),
    StateTable: {"take", "write"},
}


def attributes(kind, context=ast.expr_context):
    """The attribute names in a class's source: with `ast.Store`, only those that it sets."""
    nodes = ast.walk(ast.parse(inspect.getsource(kind)))
    return {n.attr for n in nodes if isinstance(n, ast.Attribute) and isinstance(n.ctx, context)}


def offered(*kinds):
    """The names that instances of these classes have."""
    bases = [base for kind in kinds for base in kind.__mro__ if base is not object]
    return set().union(*map(dir, kinds), *(attributes(base, ast.Store) for base in bases))


def private(names):
    return {name for name in names if name.startswith("_") and not name.endswith("__")}


@pytest.mark.parametrize("kind", ADDED)
def test_each_override_still_has_its_original(kind):
    for name, method in vars(kind).items():
        if not inspect.isfunction(method) or name in {"__init__", *ADDED[kind]}:
            continue
        original = getattr(kind.__base__, name)
        assert inspect.iscoroutinefunction(method) == inspect.iscoroutinefunction(original), name
        parameters = inspect.signature(method).parameters
        if "_" not in parameters:
            assert list(parameters) == list(inspect.signature(original).parameters), name


@pytest.mark.parametrize(
    ("kind", "own", "theirs"),
    [
        (ours._Thread, {"_turn", "_starts"}, [driver.AIOKafkaConsumerThread]),
        (ours.BatchConsumer, set(), [driver.Consumer]),
        (ours.BatchApp, {"_assigned_in"}, [faust.App]),
        (
            Follower,
            {"_connection", "_partitions", "_ends", "_fetch", "_isolation"},
            [aiokafka.AIOKafkaConsumer],
        ),
    ],
)
def test_each_private_name_in_use_still_exists(kind, own, theirs):
    borrowed = private(attributes(kind)) - own
    assert borrowed
    assert borrowed - offered(*theirs) == set()
