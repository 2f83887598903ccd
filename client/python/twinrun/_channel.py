"""Opens a gRPC channel. As in the program, a token never leaves this machine unencrypted."""

import ipaddress
from typing import Any
from urllib.parse import urlsplit

import grpc

from ._program import Error

_DEFAULT_PORT = 7447
_OPTIONS = (
    ("grpc.enable_http_proxy", 0),
    ("grpc.max_receive_message_length", 64 << 20),
    ("grpc.max_reconnect_backoff_ms", 2000),
)


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def open_channel(address: str, authorities: bytes | None) -> Any:
    if address.startswith(("unix:", "/")) or address.endswith(".sock"):
        return grpc.insecure_channel("unix:" + address.removeprefix("unix:"), _OPTIONS)
    try:
        parts = urlsplit(address if "://" in address else "//" + address)
        host, port = parts.hostname or "", parts.port or _DEFAULT_PORT
        if not host or "@" in parts.netloc or parts.scheme not in ("", "http", "https"):
            raise ValueError
    except ValueError:
        shown = address.rpartition("@")[2]
        raise Error(f"'{shown}' is no address. Write HOST:PORT, or unix:PATH.") from None
    target = f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
    if parts.scheme != "https" and _is_loopback(host):
        # "localhost" would also mean [::1], where anyone else may be listening.
        return grpc.insecure_channel(target.replace("localhost", "127.0.0.1"), _OPTIONS)
    if parts.scheme == "http":
        raise Error(f"a token never leaves this machine in clear. Write https://{target}.")
    return grpc.secure_channel(target, grpc.ssl_channel_credentials(authorities), _OPTIONS)
