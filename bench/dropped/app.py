"""The service: slow to start, and with no graceful shutdown. The version "bad" answers 500."""

import http.server
import os
import sys
import time

START_S, ANSWER_S = 1.0, 0.02


class Page(http.server.BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        time.sleep(ANSWER_S)
        self.send_response(500 if sys.argv[1] == "bad" else 200)
        self.end_headers()
        self.wfile.write(f"{sys.argv[1]} {os.environ['PASSWORD']} {os.getpid()}".encode())

    def log_message(self, *_: object) -> None:
        pass


if __name__ == "__main__":
    time.sleep(START_S)
    address = os.environ["NOMAD_IP_http"], int(os.environ["NOMAD_PORT_http"])  # noqa: SIM112
    http.server.ThreadingHTTPServer(address, Page).serve_forever()
