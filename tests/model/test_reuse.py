import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tui_agent.model.remote import RemoteModel
from tui_agent.model.types import Endpoint


class ClosesOnReuse(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def handle(self):
        self.handle_one_request()
        self.rfile.readline()

    def do_GET(self):
        body = b'{"data": [{"id": "m"}]}'
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


def test_a_kept_connection_that_closes_on_reuse_is_replaced_unseen():
    with ThreadingHTTPServer(("127.0.0.1", 0), ClosesOnReuse) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        model = RemoteModel(Endpoint(f"http://127.0.0.1:{server.server_port}/v1", "m"))
        try:
            assert [model.list_models() for _ in range(3)] == [["m"]] * 3
        finally:
            model.close()
            server.shutdown()
