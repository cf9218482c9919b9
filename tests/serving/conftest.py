import pytest

from tests.serving.install import LINKS, SECOND_ADMIN, TOKENS, Site
from tests.serving.install import running as running
from tests.serving.install import site as site
from tests.support import free_port


@pytest.fixture(scope="package")
def locked(site, running):
    """A second server of the same install, with both tokens."""
    admins = f"{TOKENS['STREAM_TS_ADMIN_TOKEN']}\nsecond editor {SECOND_ADMIN}"
    env = TOKENS | LINKS | {"STREAM_TS_ADMIN_TOKEN": admins}
    return Site(site.connection, running.server(site.connection, env=env).port)


@pytest.fixture(scope="package")
def linked(site, running):
    """A third server, which signs links and has a port for them."""
    port = free_port()
    server = running.server(site.connection, "--link-port", port, env=LINKS)
    return Site(site.connection, server.port, port)
