from collections.abc import Iterator

import pytest

from tests.model.talk import Remote
from tests.support.model_server import ModelServer
from tui_agent.model.types import WireProtocol


@pytest.fixture
def remote(server: ModelServer) -> Iterator[Remote]:
    remote = Remote(server)
    yield remote
    remote.close()


@pytest.fixture(params=["chat", "responses", "anthropic"])
def protocol(request: pytest.FixtureRequest) -> WireProtocol:
    chosen: WireProtocol = request.param
    return chosen
