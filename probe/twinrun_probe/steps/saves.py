"""Records the tensors that the script saves."""

import os
import sys
import threading
from collections.abc import Callable, Sequence
from types import ModuleType
from typing import Any

from twinrun_probe.framework import Framework
from twinrun_probe.interpreter import patches
from twinrun_probe.interpreter.patches import Function, Wrapping
from twinrun_probe.link import contained
from twinrun_probe.record.contents import Contents
from twinrun_probe.record.entries import AUXILIARY, CLUE, OUTPUT, Entry, Tensors
from twinrun_probe.record.recorder import DIGEST_SIZE
from twinrun_probe.results.writes import Writes
from twinrun_probe.session import Part, Session

from .recording import Recording

# Given a saving function's arguments, it picks out the destination and what is saved.
Picker = Callable[..., tuple[object, object]]

# The sizes of the states of torch's CPU generator and of NumPy's. A generator's state alone is
# never a divergence, and unused ones differ between most runs. The reader of a run's files looks
# closer, and compares an array that only has such a size.
_GENERATOR_STATES = {("uint8", (5056,)), ("uint32", (624,))}
# A GPU's has so common a size that its name must fit too.
_NAMES_OF_STATES = ("cuda", "rng", "random", "generator")
_IN_MEMORY = "(in memory)"


class _Thread(threading.local):
    saving = False
    # Where this thread's last save is now, the step that it followed, and whose tensors it had.
    last_save: tuple[str, int, Framework] | None = None


def _is_generator_state(name: str, dtype: str, shape: Sequence[int]) -> bool:
    if (dtype, tuple(shape)) == ("uint8", (16,)):
        return any(word in name.lower() for word in _NAMES_OF_STATES)
    return (dtype, tuple(shape)) in _GENERATOR_STATES


def _path_of(destination: Any) -> str:
    is_path = isinstance(destination, (str, os.PathLike))
    name = destination if is_path else getattr(destination, "name", 0)
    if not isinstance(name, (str, bytes, os.PathLike)):
        return _IN_MEMORY
    return os.path.realpath(os.fsdecode(name))


class Saves(Part):
    """A script may import a saving function before its framework, so all are wrapped early."""

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self._recording, self._thread = session.part(Recording), _Thread()
        # Only a twin's saves need a SHA-256. A record's files get theirs outside the process.
        self._is_evidence = not any(map(session.plan.get, ("pins", "replay", "part", "rewind")))
        # Called with the destination before anything is saved.
        self.start_listeners: list[Callable[[object], object]] = []
        # Called with the path and the tensors of each save, and with no tensors if it goes on to
        # another path.
        self.listeners: list[Callable[[str, list[Entry]], object]] = []
        # Called with the live contents of each save.
        self.content_listeners: list[Callable[[Contents], object]] = []
        # A framework may put these inside a wrapper that hides them from its compiler.
        self.before_saving: Callable[[], object] = self._record_steps_due
        self.record: Callable[[Picker, Any, Any, bool], object] = self._record

    def install(self) -> None:
        imports, writes = self.session.imports, self.session.part(Writes)
        imports.when_imported("numpy", self._watch_numpy)
        # Libraries pickle all sorts of arrays for their own ends, so only tensors count there.
        imports.wrap("pickle", "dump", self.saving(lambda obj, file, *_, **__: (file, obj), False))
        for name in ("save_model", "save_weights_only"):
            whole = self.saving(lambda model, filepath, *_, **__: (filepath, model))
            imports.wrap("keras.src.saving.saving_lib", name, whole, required=True)
        writes.open_listeners.append(self._follow_buffer)
        writes.rename_listeners.append(self._follow_move)
        self._recording.step_listeners.append(writes.note_step)
        if self.session.is_record:
            self.start_listeners.append(lambda _: self.before_saving())

    @contained
    def _record_steps_due(self) -> None:
        """A hand-written loop's step shows late, and a file must be opened after its own."""
        for framework in () if self.session.in_loader_worker() else self.session.frameworks:
            framework.current_stream(catch_up=True)

    def saving(self, pick: Picker, with_numpy: bool = True) -> Wrapping:
        """Wraps a function that saves. Those that it calls in turn are not recorded again."""

        def make(original: Function) -> Function:
            def save(*args: Any, **kwargs: Any) -> Any:
                if self._thread.saving:
                    return original(*args, **kwargs)
                for listener in self.start_listeners:
                    listener(pick(*args, **kwargs)[0])
                self._thread.saving = True
                try:
                    result = original(*args, **kwargs)
                    self.record(pick, args, kwargs, with_numpy)
                    return result
                finally:
                    self._thread.saving = False

            return save

        return make

    def _watch_numpy(self, numpy: ModuleType) -> None:
        def one(file: object, arr: object, *_: object, **__: object) -> tuple[object, object]:
            return file, numpy.asanyarray(arr)

        def several(file: object, *arrays: object, **named: object) -> tuple[object, object]:
            items = (*enumerate(arrays), *named.items())
            return file, {key: numpy.asanyarray(value) for key, value in items}

        for name, pick in (("save", one), ("savez", several), ("savez_compressed", several)):
            patches.wrap(numpy, name, self.saving(pick))

    def _sha256s(self, reader: Tensors, saved: object) -> list[Entry]:
        """With these, `verify` knows a file's tensors again. The faster digest could be forged."""
        import hashlib

        contents = self.session.contents(reader, enter_models=True, thorough=True)
        contents.add("", saved)
        entries = []
        for part in (part for named in contents.tensors for part in reader.host_parts(*named)):
            if not _is_generator_state(*part[:3]):
                half = hashlib.sha256(part.data).digest()[:DIGEST_SIZE]
                entries.append(Entry(OUTPUT, CLUE | AUXILIARY, *part[:3], half))
        return entries

    @contained
    def _record(self, pick: Picker, args: Any, kwargs: Any, with_numpy: bool) -> None:
        session = self.session
        if not session.frameworks or session.in_loader_worker():
            return
        destination, saved = pick(*args, **kwargs)
        self._thread.last_save = None
        found = []
        for framework in session.frameworks:
            contents = session.contents(framework.tensors, enter_models=True)
            contents.add("", saved)
            if not with_numpy or framework is not session.leader():
                contents.arrays = []
            entries = contents.take(OUTPUT, with_numbers=False)
            if entries := [e for e in entries if not _is_generator_state(e.name, e.dtype, e.shape)]:
                if contents.tensors and self._is_evidence:
                    entries += self._sha256s(framework.tensors, saved)
                found.append((framework, framework.current_stream(catch_up=True), entries))
                for listener in self.content_listeners:
                    listener(contents)
        # Native code opens the file unseen. A save to a file that is open has been noted already.
        if isinstance(destination, (str, os.PathLike)) and os.path.exists(destination):
            session.part(Writes).note_write(destination, sys._getframe())
            if session.is_record and os.path.isfile(destination):
                self.link.note_saved(os.path.realpath(destination), session.steps_so_far())
        for framework, stream, entries in found:
            self._write(framework, stream, "", _path_of(destination), entries)
            if self._recording.records_starts and stream is not None:
                self.link.observe("SAVED", **session.user_code.current_line())

    def _write(
        self, framework: Framework, stream: Any, prefix: str, path: str, entries: list[Entry]
    ) -> None:
        config = self.session.config
        # Twins agree on a path that is relative to the job's folder.
        inside = path.startswith(config["root"] + os.sep)
        name = os.path.relpath(path, config["folder"]) if inside else path
        self._recording.write_save(stream, framework.tensors, prefix + name, entries)
        self._thread.last_save = (path, stream.steps if stream else 0, framework)
        for listener in self.listeners:
            listener(path, entries)

    def _follow_move(self, source: str, target: str) -> None:
        """A save with no tensors, whose label starts with ">", says where the last one went."""
        if self._thread.last_save is not None:
            path, steps, framework = self._thread.last_save
            stream = framework.current_stream(catch_up=False)
            if (path, steps) == (source, stream.steps if stream else 0):
                self._write(framework, stream, ">", target, [])

    def _follow_buffer(self, path: str) -> None:
        """What was saved to memory goes to the file that is opened next."""
        if self._thread.last_save is not None and self._thread.last_save[0] == _IN_MEMORY:
            self._follow_move(_IN_MEMORY, os.path.realpath(path))
