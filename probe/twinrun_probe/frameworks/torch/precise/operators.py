"""Writes each operator's results in one step, or in some model calls, with what they came from."""

import sys
import traceback
from typing import Any, NamedTuple

from torch import Tensor, nn

from twinrun_probe.frameworks.torch import private
from twinrun_probe.frameworks.torch.models.registry import Registry
from twinrun_probe.frameworks.torch.operator_facts import Facts, leaves
from twinrun_probe.frameworks.torch.operator_lines import OperatorLine, OperatorLines
from twinrun_probe.frameworks.torch.tensors.memory import dtype_name
from twinrun_probe.link import contained
from twinrun_probe.record.values import Site, ValueFile, text
from twinrun_probe.session import Session

from .arithmetic import decides
from .graphs import Graphs
from .shadows import Shadows, is_dense, is_float

_MOST_VALUES = 300_000
# Preparing the data, and evaluating between steps, may take this many of them.
_MOST_VALUES_ASIDE = 20_000
_VALUES_PER_LINE = 500
_KEPT_WRITERS = 64
_KEPT_VIEWS = 8
_LONGEST_ARGUMENTS = 120


class _Writers:
    """What is known of the contents of one storage."""

    def __init__(self, site: Site | None) -> None:
        # That of the operator which wrote it last.
        self.site = site
        # The values that it holds, the latest last, and that one's number of elements and offset.
        self.values: list[int] = []
        self.extent: tuple[int, int | None] = (-1, None)
        self.parts: dict[object, int] = {}
        self.views: list[Site] = []
        # The views that have picked a part of it, each with the offsets that it spans.
        self.picks: list[tuple[Site, range]] = []
        self.is_weight = False


class _Begun(NamedTuple):
    site: Site
    # For each tensor that is read: its index in its list or None, its value, and its views.
    inputs: list[tuple[int | None, int, list[Site]]]
    arguments: str
    reads_floats: bool


def _distinct(tensor: Tensor) -> Tensor:
    """The tensor without the copies that broadcasting makes."""
    strides = tensor.stride()
    return (
        tensor[tuple(slice(None) if s else slice(1) for s in strides)] if 0 in strides else tensor
    )


def _extent(tensor: Tensor) -> tuple[int, int | None]:
    is_whole = tensor.nbytes == tensor.untyped_storage().nbytes()
    return tensor.numel(), None if is_whole else int(tensor.storage_offset())


def _end(tensor: Tensor) -> int:
    pairs = zip(tensor.shape, tensor.stride(), strict=True)
    return int(tensor.storage_offset()) + 1 + sum((length - 1) * stride for length, stride in pairs)


def _writers(tensor: Tensor) -> _Writers:
    storage: Any = tensor.untyped_storage()
    if not hasattr(storage, "_twinrun_writers"):
        storage._twinrun_writers = _Writers(None)
    return storage._twinrun_writers  # type: ignore[no-any-return]


def _describe(arguments: list[tuple[str, Any]]) -> str:
    words = [
        f"{name}={value:.8g}" if isinstance(value, float) else f"{name}={value}"
        for name, value in arguments
        if isinstance(value, (bool, int, float))
        or (isinstance(value, str) and value.isidentifier())
        or (isinstance(value, list) and value and all(type(item) is int for item in value))
    ]
    return ", ".join(words)[:_LONGEST_ARGUMENTS]


class Operators:
    """It is the `Observer` of the arithmetic. Outside its window it only notes who wrote what."""

    def __init__(
        self, session: Session, registry: Registry, shadows: Shadows, graphs: Graphs
    ) -> None:
        self._session, self.link = session, session.link
        self._shadows, self._graphs = shadows, graphs
        self._lines = OperatorLines(session.user_code, registry)
        # By the module's id, since a module may not be ready to be hashed as it is made.
        self._made: dict[int, tuple[str, int]] = {}
        self.file = ValueFile(self.link, ".trace-operators")
        self.is_open = False
        # Whether what runs now is likely to be no part of a step.
        self.is_aside = True
        self._values: list[dict[str, object]] = []
        self._count = self._count_aside = self._round = self._token = 0
        self._was_in_backward = False

    def note_module(self, module: nn.Module) -> None:
        """A module of the user's own class counts as made where that class is called."""
        self._made.pop(id(module), None)
        for frame, line in traceback.walk_stack(sys._getframe()):
            file = self._session.user_code.file(frame.f_code.co_filename)
            if file and frame.f_locals.get("self") is not module:
                self._made[id(module)] = (file, line or 0)
                return

    def next_call(self, token: int) -> None:
        self._round, self._token = self._round + 1, token

    def _has_room(self) -> bool:
        is_crowded = self.is_aside and self._count_aside >= _MOST_VALUES_ASIDE
        return self.is_open and self._count < _MOST_VALUES and not is_crowded

    def _site(self, known: Facts, *, draws: bool = False) -> Site:
        found = self._lines.find()
        site = Site(known.name, *(found or OperatorLine()), draws=draws, decides=decides(known))
        if site.backward_node and not site.file:
            site = site._replace(**self._session.user_code.current_line())  # type: ignore[arg-type]
        if (compiled := self._graphs.site) is not None and compiled.file:
            backward = site.backward_node
            return site._replace(file=compiled.file, line=compiled.line, module=compiled.module,
                                 backward_node=backward)  # fmt: skip
        if made := self._made.get(id(self._lines.module_named(site.module))):
            return site._replace(made_in=made[0], made_at=made[1])
        return site

    def _add(self, site: Site, tensor: Tensor, **fields: Any) -> int:
        is_computed = "role" not in fields and bool(fields["inputs"]) and is_float(tensor.dtype)
        fields["sketch"] = text(self._shadows.sketch(tensor, samples=is_computed))
        fields["type"] = f"{dtype_name(tensor.dtype)}{list(tensor.shape)}"
        fields["site"], fields["round"] = self.file.site(site), self._round
        fields["token"] = self._token
        self._values.append({name: value for name, value in fields.items() if value})
        self._count += 1
        self._count_aside += self.is_aside
        if len(self._values) >= _VALUES_PER_LINE:
            self.flush()
        return self._count - 1

    def flush(self) -> None:
        if self._values:
            self.file.write(values=self._values)
            self._values = []

    def _new_part(self, tensor: Tensor, writers: _Writers, reader: Site) -> int:
        made = None if writers.values else writers.site
        picks = (site for site, span in writers.picks if tensor.storage_offset() in span)
        site = made or next(picks, reader._replace(name=""))
        role = "ROLE_START" if writers.is_weight and not writers.values else "ROLE_PART"
        return self._add(site, tensor, role=role, inputs=list(writers.values))

    def _value_of(self, tensor: Tensor, reader: Site) -> int:
        tensor, writers = _distinct(tensor), _writers(tensor)
        if writers.values and writers.extent == _extent(tensor):
            return writers.values[-1]
        key = (tensor.storage_offset(), *sorted(zip(tensor.stride(), tensor.shape, strict=True)))
        if not writers.values and _extent(tensor)[1] is not None:
            count = tensor.untyped_storage().nbytes() // tensor.element_size()
            writers.values = [self._new_part(tensor.as_strided((count,), (1,), 0), writers, reader)]
            writers.extent = (count, None)
        if key not in writers.parts:
            writers.parts[key] = self._new_part(tensor, writers, reader)
        return writers.parts[key]

    def note_weight(self, tensor: Tensor) -> None:
        """What made a weight is left out, but for the last line that wrote it."""
        writers = _writers(tensor)
        if not writers.is_weight:
            writers.is_weight, writers.values, writers.parts = True, [], {}

    def find(self, tensor: Tensor) -> int | None:
        """The number of the value that the tensor holds now, if operators are being traced."""
        return self._value_of(tensor, Site("")) if self._has_room() else None

    def mark(self, role: str, value: int | None) -> None:
        """Says that a value is a loss, a gradient, a new weight or an output."""
        if value is not None:
            self._values.append({"role": role, "site": self.file.site(Site("")), "inputs": [value]})
            self._count += 1

    @contained
    def after_view(self, known: Facts, args: Any, result: Any) -> None:
        site = self._site(known)
        if self.is_open and args and is_dense(args[0]) and not known.allocates:
            writers, parts = _writers(args[0]), list(filter(is_dense, leaves(result)))
            if site not in writers.views:
                writers.views[:] = [*writers.views[1 - _KEPT_VIEWS :], site]
            if parts and parts[0].numel() < args[0].numel():
                span = range(parts[0].storage_offset(), _end(parts[-1]))
                writers.picks = [*writers.picks[1 - _KEPT_VIEWS :], (site, span)]

    def before(self, known: Facts, arguments: list[tuple[str, Any]], *, draws: bool) -> _Begun:
        site, in_backward = self._site(known, draws=draws), private.in_backward()
        self._round += self._was_in_backward and not in_backward
        self._was_in_backward = in_backward
        inputs, reads_floats = [], False
        for name, value in arguments if self._has_room() and not known.adopts else ():
            in_step = "_foreach_" in known.name or "_fused_" in known.name
            for index, tensor in enumerate(() if name in known.unread else leaves(value)):
                if is_dense(tensor):
                    place = index if in_step and isinstance(value, list) else None
                    inputs.append((place, self._value_of(tensor, site), _writers(tensor).views))
                    reads_floats |= is_float(tensor.dtype)
        return _Begun(site, inputs, _describe(arguments), reads_floats)

    def after(self, begun: _Begun, outputs: list[Tensor]) -> None:
        places = 1 + max((place or 0 for place, _, _ in begun.inputs), default=0)
        for index, tensor in enumerate(map(_distinct, outputs)):
            before, writers = _writers(tensor), _Writers(begun.site)
            tensor.untyped_storage()._twinrun_writers = writers  # type: ignore[attr-defined]
            writers.is_weight, writers.extent = before.is_weight, _extent(tensor)
            if not self._has_room():
                continue
            # An operator on lists pairs their tensors by index.
            own = [one for one in begun.inputs if one[0] in (None, index % places)]
            jumps = begun.reads_floats and not is_float(tensor.dtype)
            value = self._add(
                begun.site._replace(decides=begun.site.decides or jumps),
                tensor,
                inputs=[value for _, value, _ in own],
                views=[self.file.site(view) for _, _, views in own for view in views],
                arguments=begun.arguments,
            )
            is_whole = writers.extent[1] is None
            writers.values = [*([] if is_whole else before.values[-_KEPT_WRITERS:]), value]
