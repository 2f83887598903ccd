"""Gives the results of compiled code their shadows.

The compiled kernels give the real values, as they would without twinrun. The graph that they were
made from is run too, one operator at a time, and that gives the values in float64.
"""

import copy
import re
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from twinrun_probe.frameworks.torch import inductor, private
from twinrun_probe.frameworks.torch.operator_facts import facts
from twinrun_probe.interpreter.patches import Function
from twinrun_probe.record.values import Site
from twinrun_probe.session import Session

from .shadows import Shadows, is_dense, is_float, own_work

_FRAME = re.compile(r'File "([^"]+)", line (\d+)')


class Graphs:
    def __init__(self, session: Session, shadows: Shadows, is_on: Callable[[], bool]) -> None:
        self._session, self._shadows, self._is_on = session, shadows, is_on
        # The user's line and module for the operator of a graph that is running now.
        self.site: Site | None = None
        # As in a twinrun.v1.ValuesEnd.
        self.draw: tuple[Site, int] | None = None
        self.unsupported = ""

    def install(self) -> None:
        inductor.keep_compiled_graphs(self._session.imports, self._keeping)
        inductor.wrap_compiled_graphs(self._session.imports, self._running)

    @staticmethod
    def _keeping(compile_graph: Function) -> Function:
        def keep_graph(module: Any, *args: Any, **kwargs: Any) -> Any:
            # The compiler rewrites the graph in place.
            kept = torch.fx.GraphModule(module, copy.deepcopy(module.graph))
            compiled = compile_graph(module, *args, **kwargs)
            compiled._twinrun_graph = kept
            return compiled

        return keep_graph

    def _site_of(self, node: Any) -> Site:
        frames = reversed(_FRAME.findall(node.meta.get("stack_trace") or ""))
        lines = ((self._session.user_code.file(path), int(line)) for path, line in frames)
        file, line = next((pair for pair in lines if pair[0]), ("", 0))
        paths = [path for path, _ in (node.meta.get("nn_module_stack") or {}).values()]
        module = (
            re.sub(r"^[LG]\['(\w+)'\]", r"\1", paths[-1]).removeprefix("self.") if paths else ""
        )
        return Site(str(node.target), file or "", line, module)

    def _interpret(self, module: Any, inputs: list[Any]) -> Any:
        interpreter = torch.fx.Interpreter(module)
        run_node = interpreter.run_node

        def run_at_its_line(node: Any) -> Any:
            self.site = self._site_of(node)
            is_draw = node.op == "call_function" and "inductor_random" in facts(node.target).name
            if is_draw and self.draw is None:
                self.draw = (self.site, self._session.steps_so_far() + 1)
            return run_node(node)

        interpreter.run_node = run_at_its_line  # type: ignore[assignment]
        try:
            return interpreter.run(*inputs, enable_io_processing=False)
        finally:
            self.site = None

    def _copy(self, tensor: Tensor) -> Tensor:
        return torch.empty_strided(
            tensor.shape, tensor.stride(), dtype=tensor.dtype, device=tensor.device
        ).copy_(tensor)

    def _hand_over(self, real: Tensor, interpreted: Tensor) -> None:
        if (not is_float(real.dtype) or self.draw is not None) and 0 not in real.stride():
            real.copy_(interpreted)
        if is_float(real.dtype):
            self._shadows.adopt(real, self._shadows.read(interpreted))
        # The compiled result takes the place of the interpreted one among the traced values.
        vars(real.untyped_storage()).pop("_twinrun_writers", None)
        if (
            writers := getattr(interpreted.untyped_storage(), "_twinrun_writers", None)
        ) is not None:
            real.untyped_storage()._twinrun_writers = writers  # type: ignore[attr-defined]

    def _run(self, original: Function, graph: Any, inputs: list[Any]) -> Any:
        changed = {i: inputs[i] for i in inductor.changed_by_graph(graph)}
        on_gpus = torch.cuda.default_generators if torch.cuda.is_initialized() else ()
        states = [(one, one.get_state()) for one in (torch.default_generator, *on_gpus)]
        given = [self._copy(one) if i in changed else one for i, one in enumerate(inputs)]
        interpreted = self._interpret(graph._twinrun_graph, given)
        for generator, state in states:
            generator.set_state(state)
        # The kernels may use the memory of an input for a result.
        storages = {id(one.untyped_storage()) for one in inputs if is_dense(one)}
        with private.without_dispatch_modes():
            results = original(graph, inputs)
        pairs = [
            *zip(results, interpreted, strict=True),
            *((changed[i], given[i]) for i in changed),
        ]
        with own_work():
            for real, own in pairs:
                if is_dense(real) and is_dense(own) and id(own.untyped_storage()) not in storages:
                    self._hand_over(real, own)
        return results

    def _running(self, original: Function) -> Function:
        def run_graph(graph: Any, inputs: Any) -> Any:
            if self._is_on() and hasattr(graph, "_twinrun_graph"):
                return self._run(original, graph, inputs)
            self.unsupported = "it runs compiled code whose graph twinrun did not see"
            return original(graph, inputs)

        return run_graph
