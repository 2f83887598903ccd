"""Has the workers of a run hand each other their files wherever its ranks wait for each other.

Each node writes to a layer of its own. So without this, what rank 0 saves before a barrier would be
missing for the other nodes after it.
"""

import functools
import os
from typing import Any

from twinrun_probe.interpreter.patches import Function
from twinrun_probe.link import contained
from twinrun_probe.session import Part

_TORCHS = (
    *("barrier", "monitored_barrier", "all_gather_object", "broadcast_object_list"),
    *("gather_object", "scatter_object_list"),
)


class SharedFiles(Part):
    def install(self) -> None:
        wrap = functools.partial(self.session.imports.wrap, make=self._exchanging)
        for name in _TORCHS:
            wrap("torch.distributed.distributed_c10d", name)
        wrap("jax.experimental.multihost_utils", "sync_global_devices")

    @contained
    def _ask(self, wish: bytes) -> None:
        """worker/nodes/file_exchange.h has the other side."""
        import _socket

        link = _socket.socket(_socket.AF_UNIX)
        try:
            link.settimeout(None)
            link.connect(os.path.join(self.session.config["scratch"], "share"))
            link.send(wish)
            link.recv(1)
        finally:
            link.close()

    def _exchanging(self, original: Function) -> Function:
        def wait_for_others(*args: Any, **kwargs: Any) -> Any:
            self._ask(b"g")
            result = original(*args, **kwargs)
            self._ask(b"t")
            return result

        return wait_for_others
