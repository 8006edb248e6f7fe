import itertools

import h11
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tui_agent.model.http.chunks import ChunkJoiner

HEAD = b"HTTP/1.1 200 OK\r\nServer: x\r\nTransfer-Encoding: chunked\r\nDate: now\r\n\r\n"
ODDITIES = [b"1;a=b\r\nx\r\n", b"01\r\nx\r\n", b"2\r\nabc\r\n", b"zz\r\n", b"1\nx\n", b"9\r\nab"]


def chunk(payload):
    return b"%x\r\n%b\r\n" % (len(payload), payload)


def parsed(reads):
    """The body's pieces, and how it ended."""
    connection, pieces = h11.Connection(h11.CLIENT), []
    connection.send(h11.Request(method="GET", target="/", headers=[("Host", "x")]))
    try:
        for data in [*filter(None, reads), b""]:
            connection.receive_data(data)
            while (event := connection.next_event()) is not h11.NEED_DATA:
                if isinstance(event, h11.Data):
                    pieces.append(bytes(event.data))
                elif isinstance(event, h11.EndOfMessage):
                    return pieces, "whole"
    except h11.RemoteProtocolError:
        return pieces, "broken"


def test_the_chunks_of_one_read_become_one():
    reads = [HEAD + chunk(b"a") + chunk(b"b") + b"1", b"\r\nc\r\n" + chunk(b"d") + b"0\r\n\r\n"]
    assert parsed(map(ChunkJoiner().join, reads)) == ([b"ab", b"cd"], "whole")


@pytest.mark.parametrize(
    "head",
    [
        b"HTTP/1.1 200 OK\r\nContent-Length: 12\r\n\r\n",
        b"HTTP/1.1 200 OK\r\n\r\nTransfer-Encoding: chunked\r\n\r\n",
    ],
)
def test_a_body_that_only_looks_like_chunks_is_left_alone(head):
    response = head + chunk(b"a") + chunk(b"b")
    assert ChunkJoiner().join(response) == response


payloads = st.lists(st.sampled_from([b"a", b"\r\n", b"1", b"0\r\n\r\n", b"x" * 20]), min_size=1)


@settings(max_examples=300, derandomize=True, database=None, deadline=None)
@given(
    st.lists(payloads.map(b"".join).map(chunk) | st.sampled_from(ODDITIES), max_size=8),
    st.sampled_from([b"0\r\n\r\n", b"0\r\nTrailer: x\r\n\r\n", b"", b"1"]),
    st.lists(st.integers(len(HEAD) - 3, len(HEAD) + 80)),
)
def test_the_parser_reads_the_same_body_however_it_is_split(chunks, ending, cuts):
    response = HEAD + b"".join(chunks) + ending
    reads = [response[a:b] for a, b in itertools.pairwise([0, *sorted(cuts), None])]
    (ours, our_end), (plain, plain_end) = parsed(map(ChunkJoiner().join, reads)), parsed(reads)
    assert (b"".join(ours), our_end) == (b"".join(plain), plain_end)
