"""The test's end of a script's `first_run`, `mark` and `wait_at`.

They go through a socket, since what a run writes to a file reaches nobody else.
"""

import contextlib
import select
import socket
import threading


class MarkListener:
    """It keeps each mark as a file in `folder`. A "turn" is new every other time."""

    def __init__(self, folder):
        self._folder, self._waiting = folder, []
        self._socket = socket.create_server(f"{folder}.sock", family=socket.AF_UNIX)
        threading.Thread(target=self._serve, daemon=True).start()

    def _serve(self):
        with contextlib.suppress(OSError):
            while True:
                link, _ = self._socket.accept()
                with contextlib.suppress(ConnectionError, ValueError):
                    self._answer(link, *link.recv(1000).decode().split(" "))

    def _answer(self, link, kind, name, text):
        is_new = not (self._folder / name).exists()
        (self._folder / name).write_text(text)
        if kind == "turn" and not is_new:
            (self._folder / name).unlink()
        if kind == "wait":
            self._waiting.append(link)
        else:
            with link:
                link.send(b"1" if is_new else b"0")

    def release(self):
        """Lets all that wait go on. Returns whether any of them was still alive."""
        links = [self._waiting.pop() for _ in range(len(self._waiting))]
        gone, _, _ = select.select(links, [], [], 0)
        for link in links:
            link.close()
        return len(links) > len(gone)

    def close(self):
        self._socket.shutdown(socket.SHUT_RDWR)
        self._socket.close()
        self.release()
