import itertools
import json

import pytest
from google.protobuf import json_format

from support.project import PREFIX
from twinrun.v1 import probe_pb2
from twinrun_probe.session import Session


class Worker:
    """Makes a probe folder as a worker does, for a session in the test's own process."""

    def __init__(self, folder, root, version=2, **plan):
        self.folder = folder
        folder.mkdir()
        fields = {"version": version, "plan": plan, "root": root, "folder": root, "origin": root}
        config = json_format.ParseDict(fields | {"scratch": str(folder)}, probe_pb2.ProbeConfig())
        options = {
            "preserving_proto_field_name": True,
            "always_print_fields_with_no_presence": True,
        }
        (folder / "config.json").write_text(json_format.MessageToJson(config, **options))
        (folder / "recorder.so").symlink_to(PREFIX / "lib/twinrun/libtwinrun_recorder.so")
        (folder / "notes").touch()
        (folder / "stop").write_bytes(bytes(8))
        self.session = Session(str(folder))

    def stop_at(self, step):
        with (self.folder / "stop").open("r+b") as file:
            file.write(step.to_bytes(8, "little"))

    def notes(self):
        lines = (self.folder / "notes").read_text().splitlines()
        for line in lines:
            json_format.Parse(line, probe_pb2.ProbeNote())
        return list(map(json.loads, lines))

    def observed(self, kind):
        found = (note.get("observation", {}) for note in self.notes())
        return [observation for observation in found if observation.get("kind") == f"KIND_{kind}"]


@pytest.fixture
def new_worker(tmp_path, request):
    """Given a plan, it gives a `Worker` whose session takes the test's file for the user's."""
    numbers = itertools.count()
    return lambda **plan: Worker(tmp_path / str(next(numbers)), str(request.path.parent), **plan)
