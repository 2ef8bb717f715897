"""An HTTPS proxy that answers for package registries itself, from a directory.

A request for https://HOST/PATH gets the file DIRECTORY/HOST/PATH. Nothing is passed on to any
other server. The proxy listens on loopback, and prints its port.

Usage: mirror.py DIRECTORY CERTIFICATE_AND_KEY
"""

import ssl
import sys
from http.server import BaseHTTPRequestHandler, SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

DIRECTORY = Path(sys.argv[1])
TLS = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
TLS.load_cert_chain(sys.argv[2])


class Registry(SimpleHTTPRequestHandler):
    """Serves one host's files. To pip, a directory's listing is a package's index."""

    protocol_version = "HTTP/1.1"


class Proxy(BaseHTTPRequestHandler):
    """Accepts a tunnel, and then plays the server at its other end."""

    def do_CONNECT(self) -> None:
        host, _, _port = self.path.partition(":")
        self.send_response(200)
        self.end_headers()

        with TLS.wrap_socket(self.connection, server_side=True) as tunnel:
            Registry(tunnel, self.client_address, self.server, directory=str(DIRECTORY / host))


server = ThreadingHTTPServer(("127.0.0.1", 0), Proxy)
print(server.server_port, flush=True)
server.serve_forever()
