"""Every use of Inductor's own modules, which are not public."""

import functools
import json
import sys
from types import ModuleType
from typing import Any

from twinrun_probe.interpreter import patches

from .private import hidden_from_compiler


def wrap_compiled_graphs(imports: patches.Imports, make: patches.Wrapping) -> None:
    """Wraps the call of each graph that Inductor makes. It takes a list, which it empties."""

    def wrap(module: ModuleType) -> None:
        graph = getattr(module, "CompiledFxGraph", None)
        if graph is not None and graph.__module__ == module.__name__:
            graph.__call__ = hidden_from_compiler(patches.wrap(graph, "__call__", make))

    imports.when_imported("torch._inductor.codecache", wrap)  # Its home until torch 2.5.
    imports.when_imported("torch._inductor.output_code", wrap)


def keep_kernel_lines(imports: patches.Imports) -> None:
    """Has Inductor note each kernel's source lines. That changes none of its kernels."""

    def switch_on(config: Any) -> None:
        if hasattr(config.trace, "provenance_tracking_level"):
            config.trace.provenance_tracking_level = 1
            # A graph from the cache has the lines of whichever source first led to it.
            config.fx_graph_cache = False

    imports.when_imported("torch._inductor.config", switch_on)


def generated_code(graph: Any) -> tuple[dict[str, Any], str, dict[str, list[str]]]:
    """The globals and source of a compiled graph's Python, and its kernels' stacks by handle."""
    modules = getattr(sys.modules["torch._inductor.codecache"].PyCodeCache, "modules", ())
    own = [module for module in modules if getattr(module, "key", 0) == graph.cache_key]
    stacks = getattr(graph, "inductor_provenance_stack_traces_str", None)
    if not (own and stacks):
        return {}, "", {}
    return vars(own[-1]), graph.source_code, json.loads(stacks)


def changed_by_graph(graph: Any) -> list[int]:
    """The indices of the inputs that a compiled graph writes."""
    return sorted(getattr(graph, "mutated_input_idxs", ()))


def keep_compiled_graphs(imports: patches.Imports, make: patches.Wrapping) -> None:
    """Wraps the function that turns one graph of operators into kernels, and has it always run."""

    def wrap(module: Any) -> None:
        inner, original = make(module.compile_fx_inner), module.compile_fx

        @functools.wraps(original)
        def compile_fx(model: Any, inputs: Any, *args: Any, **kwargs: Any) -> Any:
            module.config.fx_graph_cache = False
            if hasattr(module.functorch_config, "enable_autograd_cache"):
                module.functorch_config.enable_autograd_cache = False
            return original(
                model, inputs, *args, **({} if args else {"inner_compile": inner}) | kwargs
            )

        module.compile_fx = compile_fx

    imports.when_imported("torch._inductor.compile_fx", wrap)
