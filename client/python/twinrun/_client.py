"""The client of a shared server."""

from __future__ import annotations

import contextlib
import functools
import json
import os
import time
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from . import _json, _program, messages
from ._audits import Folder
from ._json import Command
from ._program import Error
from ._report import Report, report_of

if TYPE_CHECKING:
    from typing_extensions import Unpack

_DEADLINE = 60
# The seconds that `watch` waits for a server that is restarting.
_RESTART_SECONDS = 120
_PAGE = 1000


class Client:
    """Talks to `twinrun serve` over gRPC. It needs `pip install 'twinrun[grpc]'`.

    The arguments default to TWINRUN_SERVER, TWINRUN_TOKEN_FILE or TWINRUN_TOKEN, and TWINRUN_CA.
    For any other RPC, give `channel` to a stub from `twinrun.v1`, and `metadata` to its calls.
    """

    def __init__(self, server: str = "", *, token: str = "", ca: Folder = "") -> None:
        try:
            from google.protobuf import json_format

            from ._channel import open_channel
            from .v1 import job_service_pb2, job_service_pb2_grpc
        except Exception as error:  # protobuf has an error of its own for being too old.
            raise ImportError("twinrun.Client needs gRPC: pip install 'twinrun[grpc]'") from error
        server = server or os.environ.get("TWINRUN_SERVER", "")
        file = os.environ.get("TWINRUN_TOKEN_FILE")
        token = token or (
            Path(file).read_text("utf-8-sig") if file else os.environ.get("TWINRUN_TOKEN", "")
        )
        token, ca = token.strip(), ca or os.environ.get("TWINRUN_CA", "")
        if not server:
            raise Error("name a server, or set TWINRUN_SERVER. With none, use twinrun.check.")
        if len(token.split()) != 1 or not token.isascii():
            raise Error("pass token=, with the one word that `twinrun token create` printed.")
        self.channel: Any = open_channel(server, Path(ca).read_bytes() if ca else None)
        self.metadata = (("authorization", f"Bearer {token}"),)
        self._stub = job_service_pb2_grpc.JobServiceStub(self.channel)
        self._requests = job_service_pb2
        self._fields = functools.partial(
            json_format.MessageToDict,
            always_print_fields_with_no_presence=True,
            preserving_proto_field_name=True,
        )
        self._variables = {
            "TWINRUN_SERVER": server,
            "TWINRUN_TOKEN": token,
            "TWINRUN_TOKEN_FILE": "",
            "TWINRUN_CA": os.path.abspath(ca) if ca else "",
        }

    def __enter__(self) -> Client:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self.channel.close()

    @contextlib.contextmanager
    def _errors(self) -> Iterator[None]:
        import grpc

        try:
            yield
        except grpc.RpcError as error:
            if error.code() != grpc.StatusCode.UNAVAILABLE:
                raise Error(error.details()) from error
            server = self._variables["TWINRUN_SERVER"]
            raise _NoAnswerError(f"no server answers at {server}: {error.details()}") from error

    def _call(self, method: str, **fields: object) -> Any:
        request = getattr(self._requests, method + "Request")(**fields)
        with self._errors():
            return getattr(self._stub, method)(request, metadata=self.metadata, timeout=_DEADLINE)

    def _job(self, message: Any) -> messages.Job:
        return _json.read(messages.Job, self._fields(message))

    def submit(
        self,
        command: Command = (),
        *,
        audit: Literal["check", "resume", "diagnose", "seeds"] = "check",
        folder: Folder = ".",
        **options: Unpack[messages.Options],
    ) -> messages.Job:
        """Sends the folder and queues a job, with the arguments of `twinrun.check`."""
        # The program knows what a snapshot leaves out, and sends only what the server lacks.
        output = _program.run(
            *("submit", "-", "--detach", "--json"),
            variables=self._variables,
            folder=folder,
            given=_json.spec_of(audit, command, options),
        )
        return _json.read(messages.Job, json.loads(output))

    def job(self, job: str | int) -> messages.Job:
        return self._job(self._call("GetJob", job=str(job)).job)

    def jobs(self, search: str = "") -> Iterator[messages.Job]:
        """Yields the jobs, newest first and without their runs."""
        token = ""
        while True:
            page = self._call("ListJobs", page_size=_PAGE, page_token=token, search=search)
            yield from map(self._job, page.jobs)
            if not (token := page.next_page_token):
                return

    def watch(self, job: str | int) -> Iterator[messages.Job]:
        """Yields the job now and at each change until it ends, even across a server's restart."""
        request = self._requests.WatchJobRequest(job=str(job))
        # A server that has never answered is not waited for.
        tries_left = 0
        while True:
            stream = self._stub.WatchJob(request, metadata=self.metadata)
            try:
                with self._errors():
                    for response in stream:
                        tries_left = _RESTART_SECONDS
                        yield self._job(response.job)
                return
            except _NoAnswerError:
                if (tries_left := tries_left - 1) < 0:
                    raise
                time.sleep(1)
            finally:
                stream.cancel()

    def wait(self, job: str | int) -> Report:
        """Waits for the job to end, and returns its final report."""
        for _ in self.watch(job):
            pass
        return self.report(job)

    def report(self, job: str | int) -> Report:
        """The final report, or what is known so far."""
        report = self._call("GetReport", job=str(job)).report
        return report_of(self._fields(report), self._variables)

    def cancel(self, job: str | int) -> messages.Job:
        return self._job(self._call("CancelJob", job=str(job)).job)

    def logs(self, job: str | int, run: str = "", log: str = "stdout") -> str:
        """What a run, by default the first, has printed so far to "stdout" or "stderr"."""
        run = run or next((r.plan.name for r in self._call("GetJob", job=str(job)).job.runs), "")
        text = bytearray()
        while data := self._call("ReadLog", job=str(job), run=run, log=log, offset=len(text)).data:
            text += data
        return text.decode(errors="replace")

    def workers(self) -> list[messages.WorkerStatus]:
        workers = self._call("ListWorkers").workers
        return [_json.read(messages.WorkerStatus, self._fields(worker)) for worker in workers]


class _NoAnswerError(Error):
    pass
