import socket
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.model.talk import Remote, ask, chunk, request
from tests.support.model_server import PATIENCE, ModelServer, Reply, sse
from tui_agent.interrupt import Interrupt, Interrupted
from tui_agent.model.remote import RemoteModel
from tui_agent.model.types import TextDelta, WireProtocol


def interrupt_after(wait: Callable[[], object], model: RemoteModel) -> None:
    interrupt = Interrupt()
    with ThreadPoolExecutor() as pool:
        reply = pool.submit(list, model.stream(request(), interrupt))
        try:
            wait()
        finally:
            interrupt.set()
        assert isinstance(reply.exception(PATIENCE), Interrupted)


def test_before_the_request(server: ModelServer, remote: Remote) -> None:
    interrupt = Interrupt()
    interrupt.set()

    with pytest.raises(Interrupted):
        next(remote().stream(request(), interrupt))
    assert not server.connections


def test_while_connecting(remote: Remote) -> None:
    with socket.create_server(("127.0.0.1", 0)) as mute:
        mute.settimeout(PATIENCE)
        accepted: list[socket.socket] = []
        model = remote(base_url=f"https://127.0.0.1:{mute.getsockname()[1]}/v1")

        interrupt_after(lambda: accepted.append(mute.accept()[0]), model)
        accepted[0].close()


def test_while_waiting_for_headers_on_a_reused_connection(
    server: ModelServer, remote: Remote, protocol: WireProtocol
) -> None:
    model = remote(protocol=protocol)
    server.script(Reply("one"), Reply(stall=threading.Event()), Reply("three"))
    ask(model)

    interrupt_after(lambda: server.wait_for_requests(2), model)

    assert server.hung_up.wait(PATIENCE)
    assert ask(model).message.text == "three"


def test_mid_stream(server: ModelServer, remote: Remote, protocol: WireProtocol) -> None:
    server.script(Reply("Hi", hold=threading.Event()))
    interrupt = Interrupt()
    stream = remote(protocol=protocol).stream(request(), interrupt)
    assert next(stream) == TextDelta("Hi")

    threading.Thread(target=interrupt.set).start()

    with pytest.raises(Interrupted):
        next(stream)
    assert server.hung_up.wait(PATIENCE)


def test_closing_the_stream_hangs_up(server: ModelServer, remote: Remote) -> None:
    server.script(Reply("Hi", hold=threading.Event()))
    stream = remote().stream(request(), Interrupt())
    next(stream)

    stream.close()

    assert server.hung_up.wait(PATIENCE)


def test_a_server_that_lingers_after_the_end_is_left(server: ModelServer, remote: Remote) -> None:
    whole = sse(chunk("stop", content="Hi")) + b"data: [DONE]\n\n"
    server.script(Reply(raw=whole, hold=threading.Event()))

    assert ask(remote()).message.text == "Hi"
    assert server.hung_up.wait(PATIENCE)
