"""The Dockerfile names only what exists, since no test builds it."""

import re
from importlib import import_module

from tests.deploy.programs import DEPLOY
from tests.support import ROOT

DOCKERFILE = (DEPLOY / "Dockerfile").read_text()


def test_what_it_copies_exists_and_reaches_the_builder():
    allowed = (ROOT / ".dockerignore").read_text().split()
    copied = " ".join(re.findall(r"^COPY ([^-].*) /src", DOCKERFILE, re.MULTILINE)).split()
    assert "deploy/precompile.py" in copied
    for path in copied:
        assert (ROOT / path).exists()
        assert f"!{path}" in allowed


def test_the_functions_that_it_calls_exist():
    imports = re.findall(r"from (\S+) import (\w+);", DOCKERFILE)
    assert imports
    for module, name in imports:
        assert callable(getattr(import_module(module), name))
