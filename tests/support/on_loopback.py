"""Runs a launcher of torch's with its store on loopback. By itself it listens on every interface.

    python on_loopback.py MODULE ARGUMENTS...

"{port}" in an argument stands for a free port.
"""

import os
import runpy
import socket
import sys

from torch.distributed.elastic.rendezvous import static_tcp_rendezvous


def confine():
    """Returns the port."""
    listener = socket.create_server(("127.0.0.1", 0))
    store = static_tcp_rendezvous.TCPStore
    static_tcp_rendezvous.TCPStore = lambda *args, **options: store(
        *args, **options, master_listen_fd=listener.detach()
    )
    os.environ |= {"GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"}
    return listener.getsockname()[1]


if __name__ == "__main__":
    port = str(confine())
    sys.argv = [word.replace("{port}", port) for word in sys.argv[1:]]
    runpy.run_module(sys.argv[0], run_name="__main__")
