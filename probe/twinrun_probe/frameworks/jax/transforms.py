"""Wraps JAX's transformations, so that the `Watcher` sees each outermost call and what it does."""

import contextlib
import functools
import sys
import types
from collections.abc import Callable, Sequence
from types import ModuleType
from typing import Any

import jax

from twinrun_probe.interpreter import patches

from .watcher import DIFFERENTIATES, UPDATES, Function, Target, Watcher, parameter_names

# The functions of these packages only move arrays about.
_PLUMBING = ("jax", "jaxlib", "orbax")


def _as_tuple(value: Any) -> tuple[Any, ...]:
    return () if value is None else (value,) if isinstance(value, (int, str)) else tuple(value)


def _are_gradients(jitted: Any, args: Any, kwargs: Any, results: Sequence[int]) -> bool:
    """Whether the backward pass itself made those results. New weights come from after it."""
    jaxpr = jitted.trace(*args, **kwargs).jaxpr.jaxpr
    wanted = {id(jaxpr.outvars[index]) for index in results}
    makers = [one for one in jaxpr.eqns if not wanted.isdisjoint(map(id, one.outvars))]
    return any("transpose(" in str(one.source_info.name_stack) for one in makers)


class Compiled:
    """Stands in for what `jax.jit` returns, and for each later stage of that."""

    def __init__(self, watcher: Watcher, inner: Any, target: Target, **known: Any) -> None:
        """`known` has `statics`, which picks a call's static arguments, or a stage's `facts`."""
        vars(self).update(_watcher=watcher, _inner=inner, _target=target, _known=known)
        for name in (*functools.WRAPPER_ASSIGNMENTS, "__wrapped__"):
            with contextlib.suppress(AttributeError):
                vars(self)[name] = getattr(inner, name)

    def __getattr__(self, name: str) -> Any:
        return getattr(vars(self)["_inner"], name) if "_inner" in vars(self) else None

    @property  # type: ignore[misc]
    def __class__(self) -> Any:
        """With this, `isinstance` takes it for what it stands for, too."""
        return type(self._inner)

    def __repr__(self) -> str:
        return repr(self._inner)

    def __get__(self, owner: object, _kind: object = None) -> Any:
        return self if owner is None else types.MethodType(self, owner)

    def __reduce_ex__(self, protocol: Any) -> Any:
        name = getattr(self, "__qualname__", "")
        if getattr(sys.modules.get(self.__module__), name, None) is self:
            return name
        return self._inner.__reduce_ex__(protocol)

    def _with_facts(self, run: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        """Runs it, and adds to the call under way what the function does with such arguments."""
        stack, function = self._watcher.thread.facts, self._target.function
        stack.append(0)
        try:
            result = run(*args, **kwargs)
        finally:
            facts = stack.pop()
        if "facts" in self._known:
            facts = self._known["facts"]
        elif facts or function.facts:
            statics = self._known["statics"](args, kwargs)
            key = (statics, jax.tree.structure((args, kwargs)))
            if facts:
                function.facts.insert(0, (key, facts))
            else:
                facts = next((known for other, known in function.facts if other == key), 0)
        self._watcher.mark(facts)
        return result

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        run = functools.partial(self._with_facts, self._inner)
        return self._watcher.call(self._target, run, args, kwargs)

    def _stage(self, name: str, args: Any, kwargs: Any) -> "Compiled":
        stack = self._watcher.thread.facts
        stack.append(0)
        try:
            made = self._with_facts(getattr(self._inner, name), *args, **kwargs)
        finally:
            facts = stack.pop()
        target = self._target._replace(gives_gradients=lambda *_: False)
        return Compiled(self._watcher, made, target, facts=facts)

    def trace(self, /, *args: Any, **kwargs: Any) -> "Compiled":
        return self._stage("trace", args, kwargs)

    def lower(self, /, *args: Any, **kwargs: Any) -> "Compiled":
        return self._stage("lower", args, kwargs)

    def compile(self, /, *args: Any, **kwargs: Any) -> "Compiled":
        return self._stage("compile", args, kwargs)

    def eval_shape(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._with_facts(self._inner.eval_shape, *args, **kwargs)


class Transforms:
    def __init__(self, watcher: Watcher) -> None:
        self._watcher, self.thread = watcher, watcher.thread
        self.call, self.mark, self.function = watcher.call, watcher.mark, watcher.function

    def _compiling(self, original: patches.Function) -> patches.Function:
        def transform(*args: Any, **options: Any) -> Any:
            if not args and "fun" not in options:
                return functools.partial(transform, **options)
            given, inner = args[0] if args else options["fun"], original(*args, **options)
            core = given
            while isinstance(core, functools.partial):
                core = core.func
            if str(getattr(core, "__module__", "")).partition(".")[0] in _PLUMBING:
                return inner
            function = self.function(given)
            numbers = [options.get(n) for n in ("static_argnums", "static_broadcasted_argnums")]
            names = {*_as_tuple(options.get("static_argnames"))}
            places = {*_as_tuple(numbers[0]), *_as_tuple(numbers[1])}
            places |= {at for at, name in enumerate(function.parameters) if name in names}
            names |= {name for at, name in enumerate(function.parameters) if at in places}

            def statics(args: Any, kwargs: Any) -> object:
                by_place = [value for at, value in enumerate(args) if at in places]
                return by_place, {name: kwargs[name] for name in names & kwargs.keys()}

            donated = (options.get(name) for name in ("donate_argnums", "donate_argnames"))
            target = Target(function, any(map(_as_tuple, donated)))
            if original.__name__ == "jit":
                target = target._replace(gives_gradients=functools.partial(_are_gradients, inner))
            return Compiled(self._watcher, inner, target, statics=statics)

        return transform

    def _transforming(self, facts: int, original: patches.Function) -> patches.Function:
        def transform(fun: Any, *args: Any, **kwargs: Any) -> Any:
            inner = original(fun, *args, **kwargs)
            which = _as_tuple(args[0] if args else kwargs.get("argnums", 0))

            def run(*args: Any, **kwargs: Any) -> Any:
                self.thread.transforming += 1
                try:
                    return inner(*args, **kwargs)
                finally:
                    self.thread.transforming -= 1
                    self.mark(facts)
                    if facts:
                        taken = [args[at] for at in which if at < len(args)]
                        self.thread.differentiated = jax.tree.leaves(taken)

            function = Function(str(getattr(fun, "__name__", "?")), parameter_names(fun))
            target = Target(function, True, lambda *_: bool(facts), is_compiled=False)
            return functools.wraps(inner)(lambda *a, **k: self.call(target, run, a, k))

        return transform

    def _exporting(self, original: patches.Function) -> patches.Function:
        """A program with a callback cannot be exported, so the function is traced without one."""

        def export(*args: Any, **kwargs: Any) -> Any:
            inner = original(*args, **kwargs)

            def trace(*args: Any, **kwargs: Any) -> Any:
                self.thread.transforming += 1
                if self._watcher.has_added_callback:
                    jax.clear_caches()
                try:
                    return inner(*args, **kwargs)
                finally:
                    self.thread.transforming -= 1

            return trace

        return export

    def _marking(self, facts: int, original: patches.Function) -> patches.Function:
        def mark(*args: Any, **kwargs: Any) -> Any:
            self.mark(facts)
            return original(*args, **kwargs)

        return mark

    def _updating(self, original: patches.Function) -> patches.Function:
        """Outside any transformation, the update is a call of its own."""
        target = Target(self.function(original), donates=False)
        run = self._marking(UPDATES, original)
        return lambda *args, **kwargs: self.call(target, run, args, kwargs)

    def _calling_model(self, original: patches.Function) -> patches.Function:
        def call_model(model: Any, /, *args: Any, **kwargs: Any) -> Any:
            if self.thread.facts:
                return original(model, *args, **kwargs)
            target = Target(Function(type(model).__name__, []), donates=False)
            return self.call(target, functools.partial(original, model), args, kwargs)

        return call_model

    def _calling_wrapper(self, original: patches.Function) -> patches.Function:
        """Flax and Equinox hand `jax.jit` leaves with no names, so their own call is watched."""

        def call_wrapper(wrapper: Any, /, *args: Any, **kwargs: Any) -> Any:
            if self.thread.facts:
                return original(wrapper, *args, **kwargs)
            inner = getattr(wrapper, "jitted_fn", None) or getattr(wrapper, "_cached", None)
            donates = inner._target.donates if isinstance(inner, Compiled) else True
            target = Target(self.function(getattr(wrapper, "__wrapped__", wrapper)), donates)
            return self.call(target, functools.partial(original, wrapper), args, kwargs)

        return call_wrapper

    def _watch_nnx(self, _nnx: ModuleType) -> None:
        module = sys.modules.get("flax.nnx.transforms.compilation")
        for name in ("JitWrapped", "SimpleJitWrapped"):
            if owner := getattr(module, name, None):
                patches.wrap(owner, "__call__", self._calling_wrapper)

    def _watch_equinox(self, equinox: ModuleType) -> None:
        patches.wrap(equinox, "apply_updates", self._updating)
        if owner := getattr(sys.modules.get("equinox._jit"), "_JitWrapper", None):
            patches.wrap(owner, "__call__", self._calling_wrapper)

    def _watch_keras(self, keras: ModuleType) -> None:
        if keras.backend.backend() == "jax":
            marking = functools.partial(self._marking, UPDATES)
            patches.wrap(keras.optimizers.Optimizer, "stateless_apply", marking)
            patches.wrap(keras.optimizers.LossScaleOptimizer, "stateless_apply", marking)
            patches.wrap(keras.Model, "__call__", self._calling_model)

    def install(self) -> None:
        for name in ("jit", "pmap"):
            patches.wrap(jax, name, self._compiling)
        for name, facts in (
            ("grad", DIFFERENTIATES),
            ("value_and_grad", DIFFERENTIATES),
            ("vmap", 0),
        ):
            patches.wrap(jax, name, functools.partial(self._transforming, facts))
        for name in ("vjp", "linearize"):
            patches.wrap(jax, name, functools.partial(self._marking, DIFFERENTIATES))
        imports = self._watcher.session.imports
        imports.wrap("jax.export", "export", self._exporting)
        imports.wrap("optax", "apply_updates", self._updating)
        imports.wrap("flax.linen", "Module.apply", self._calling_model)
        imports.when_imported("flax.nnx", self._watch_nnx)
        imports.when_imported("equinox", self._watch_equinox)
        imports.when_imported("keras", self._watch_keras)
