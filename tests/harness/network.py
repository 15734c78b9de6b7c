"""A company's network on loopback: its certificate authority, a TLS front for a server, and its proxy."""

import selectors
import socket
import socketserver
import ssl
import threading
from contextlib import ExitStack, suppress
from datetime import UTC, datetime, timedelta
from urllib.parse import urlsplit

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

HOST = "service.test"  # only the proxy knows this name, and it leads to loopback


class Network(ExitStack):
    def __init__(self, folder):
        super().__init__()
        self.authority = folder / "authority.pem"
        self.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self.tls.load_cert_chain(write_certificate(self.authority))
        self.proxied = []  # the port of each connection
        self.proxy = f"127.0.0.1:{self.listen(self.serve_proxy)}"

    def listen(self, serve):
        class Handler(socketserver.BaseRequestHandler):
            def handle(self):
                with suppress(OSError):
                    serve(self.request)

        server = self.enter_context(socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler))
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        self.callback(server.shutdown)
        return server.server_address[1]

    def secured(self, url, host=HOST):
        """The same server, behind TLS."""
        parts = urlsplit(url)
        port = self.listen(lambda client: relay(self.tls.wrap_socket(client, server_side=True), parts.port))
        return f"https://{host}:{port}{parts.path}"

    def serve_proxy(self, client):
        if (start := client.recv(4096)).startswith(b"\x05"):  # SOCKS 5
            client.sendall(b"\x05\x00")
            request = client.recv(4096)
            host, port, agreed = (
                request[5:-2].decode(),
                int.from_bytes(request[-2:]),
                b"\x05\0\0\x01" + bytes(6),
            )
        else:
            while not start.endswith(b"\r\n\r\n"):
                start += client.recv(4096) or b"\r\n\r\n"
            host, _, port = start.split()[1].decode().partition(":")
            agreed = b"HTTP/1.1 200 OK\r\n\r\n"
        if host != HOST:
            return client.sendall(b"HTTP/1.1 403 Forbidden\r\n\r\n")
        self.proxied.append(int(port))
        client.sendall(agreed)
        return relay(client, int(port))


def relay(client, port):
    with client, socket.create_connection(("127.0.0.1", port)) as server, selectors.DefaultSelector() as both:
        both.register(client, selectors.EVENT_READ, server)
        both.register(server, selectors.EVENT_READ, client)
        while True:
            for ready, _ in both.select():
                if not (data := ready.fileobj.recv(65536)):
                    return
                ready.data.sendall(data)


def write_certificate(path):
    """It signs itself, so it is its own authority."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    name = x509.Name.from_rfc4514_string("CN=The company")
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), 1, now - timedelta(1), now + timedelta(1))
        .add_extension(x509.SubjectAlternativeName([x509.DNSName(HOST), x509.DNSName("localhost")]), False)
        .sign(key, hashes.SHA256())
    )
    pem = serialization.Encoding.PEM
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    path.write_bytes(certificate.public_bytes(pem) + private)
    return path
