"""Has a compiled loop over steps, as in `lax.scan`, hand each of them to the probe.

It is the one change that the probe makes to a JAX program, so the report mentions it.
"""

import functools
import weakref
from collections.abc import Callable
from typing import Any

import jax

from twinrun_probe.frameworks.arrays.reader import Item
from twinrun_probe.frameworks.arrays.training import result_items
from twinrun_probe.interpreter import patches
from twinrun_probe.link import contained
from twinrun_probe.record.entries import INPUT

from . import layout
from .calls import Calls
from .layout import Slot
from .reader import is_key
from .watcher import DIFFERENTIATES, HANDS_OVER, UPDATES, Target, Watcher, parameter_names

# A call's steps wait in memory until it returns. Those beyond this many become part of its last.
_MOST_STEPS_OF_A_CALL = 20_000

# The most elements that each step of a loop may send from a GPU.
_MOST_COPIED = 1 << 24


def _plain(tree: Any) -> list[Any]:
    return [jax.random.key_data(leaf) if is_key(leaf) else leaf for leaf in jax.tree.leaves(tree)]


class Loops:
    def __init__(self, watcher: Watcher, calls: Calls) -> None:
        self._watcher, self._calls, self.link = watcher, calls, calls.link
        # JAX finds a body's trace again by its identity.
        self._bodies = weakref.WeakKeyDictionary[Any, Callable[..., Any]]()

    def install(self) -> None:
        patches.wrap(jax.lax, "scan", self._scanning)
        patches.wrap(jax.lax, "fori_loop", self._counting)
        patches.wrap(jax.lax, "while_loop", self._repeating)

    def _body(self, body: Any, turn: Callable[..., Any]) -> Callable[..., Any]:
        try:
            reference = weakref.ref(body)
            watched = functools.partial(lambda *args: turn(reference(), *args))
            functools.update_wrapper(watched, body, updated=())
            del watched.__wrapped__  # type: ignore[attr-defined]
            return self._bodies.setdefault(body, watched)
        except TypeError:
            return functools.partial(turn, body)

    def _run(self, body: Any, loop: Callable[..., Any], names: list[str], *args: Any) -> Any:
        function = self._watcher.function(body)

        def run(*args: Any) -> Any:
            result = loop(*args)
            self._watcher.mark(function.body_facts)
            return result

        function.parameters = names
        return self._watcher.call(Target(function, True, is_compiled=False), run, args, {})

    def _scanning(self, original: patches.Function) -> patches.Function:
        def scan(f: Any, init: Any, xs: Any = None, *args: Any, **kwargs: Any) -> Any:
            body = self._body(f, self._scan_turn)
            names = [*parameter_names(f), "carry", "x"][:2]
            return self._run(
                f, lambda *given: original(body, *given, *args, **kwargs), names, init, xs
            )

        return scan

    def _counting(self, original: patches.Function) -> patches.Function:
        def fori_loop(lower: Any, upper: Any, body_fun: Any, init_val: Any, **kwargs: Any) -> Any:
            body = self._body(body_fun, self._counted_turn)
            loop = functools.partial(original, lower, upper, body, **kwargs)
            return self._run(body_fun, loop, ["carry"], init_val)

        return fori_loop

    def _repeating(self, original: patches.Function) -> patches.Function:
        def while_loop(cond_fun: Any, body_fun: Any, init_val: Any) -> Any:
            loop = functools.partial(original, cond_fun, self._body(body_fun, self._repeated_turn))
            return self._run(body_fun, loop, ["carry"], init_val)

        return while_loop

    def _turn(self, body: Any, carry: Any, run: Callable[[], tuple[Any, Any]], given: Any) -> Any:
        watcher = self._watcher
        thread = watcher.thread
        thread.facts.append(0)
        try:
            new, output = run()
        finally:
            facts = thread.facts.pop()
        # A loop that only adds gradients up does not carry the weights.
        carried = set(map(id, jax.tree.leaves(carry)))
        learns = facts & DIFFERENTIATES and not carried.isdisjoint(map(id, thread.differentiated))
        if (facts & UPDATES or learns) and not facts & HANDS_OVER and self._may_hand_over(new):
            self._hand_over(watcher.function(body).parameters, given, new, output)
            facts |= HANDS_OVER | UPDATES
        watcher.function(body).body_facts = facts
        watcher.mark(facts)
        return new, output

    def _scan_turn(self, body: Any, carry: Any, x: Any) -> Any:
        return self._turn(body, carry, lambda: body(carry, x), x)

    def _counted_turn(self, body: Any, index: Any, carry: Any) -> Any:
        return self._turn(body, carry, lambda: (body(index, carry), None), None)[0]

    def _repeated_turn(self, body: Any, carry: Any) -> Any:
        return self._turn(body, carry, lambda: (body(carry), None), None)[0]

    def _may_hand_over(self, carry: Any) -> bool:
        """JAX keeps callbacks in order only on one device. A record's program stays as it is."""
        # A callback needs JAX's CPU backend, and copies all that it is given there.
        if jax.default_backend() != "cpu":
            size = sum(getattr(leaf, "size", 0) for leaf in jax.tree.leaves(carry))
            if "cpu" not in (jax.config.jax_platforms or "cpu") or size > _MOST_COPIED:
                return False
        is_plain = not self._watcher.thread.transforming and not self._calls.session.is_record
        return is_plain and jax.device_count() == 1

    @contained
    def _hand_over(self, names: list[str], given: Any, carry: Any, output: Any) -> None:
        paths = zip(layout.leaf_names(names[0], carry), jax.tree.leaves(carry), strict=True)
        slots = [layout.state_slot(*pair) for pair in paths]
        inputs = layout.leaf_names(names[-1], given)
        outputs = layout.leaf_names("result", output)
        receive = functools.partial(self._receive, slots, inputs, outputs)
        jax.debug.callback(receive, _plain(carry), _plain(given), _plain(output), ordered=True)
        self._watcher.has_added_callback = True
        self.link.observe("CALLBACK_ADDED", subject="a compiled loop over steps")

    @contained
    def _receive(
        self, slots: list[Slot], inputs: list[str], outputs: list[str], *values: Any
    ) -> None:
        """It runs in one of XLA's threads."""
        calls, (carry, given, made) = self._calls, values
        if len(calls.handed_over) < _MOST_STEPS_OF_A_CALL:
            items = [Item(INPUT, *pair) for pair in zip(inputs, given, strict=True)]
            items += result_items(list(zip(outputs, made, strict=True)))
            calls.handed_over.append(
                (slots, calls.reader.read_unnamed(carry), calls.reader.read(items))
            )
