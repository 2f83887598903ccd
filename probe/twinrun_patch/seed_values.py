"""Picks the seed for a line, so that draws which differed from each other before still do."""

import ast
import itertools
import re

from .script import Cause, Script
from .source import Source, UnsafeError

GLOBAL_SEEDERS = {
    "torch": "torch.manual_seed",
    "tensorflow": "tensorflow.random.set_seed",
    "random": "random.seed",
    "numpy.random": "numpy.random.seed",
}
_TAKES_SEED = re.compile(
    r"(?:seed|seed_everything|default_rng|RandomState|Random|SeedSequence|PCG64|MT19937|Philox|SFC64)$"
    r"|^jax\.random\.(?:key|PRNGKey)$|nnx\.Rngs$"
)
_STARTS_WORKERS = re.compile(r"\b(?:Process|Thread|\w*Pool\w*|Parallel|fork|spawn)\(")
_SEEDS_TORCH = re.compile(r"^torch\.manual_seed$|seed_everything$|set_seed$")
# A script that imports one of these may have no torch.
_OF_ARRAYS = re.compile(r"^(?:import|from) (?:tensorflow|tf_keras|keras|jax|flax)\b", re.MULTILINE)
_SEED_SOURCE = "seed_source"
_IN_LOADER = re.compile(r"__getitems?__|__iter__|collate|worker")


def takes_seed(source: Source, call: ast.Call) -> bool:
    return bool(_TAKES_SEED.search(source.meaning(call)))


def _seeds_in(script: Script) -> list[ast.expr]:
    calls = ((s, call) for s in script.sources.values() for call in s.all(ast.Call))
    given = (
        call.args or [k.value for k in call.keywords] for s, call in calls if takes_seed(s, call)
    )
    return [arguments[0] for arguments in given if arguments]


def for_each_rank(script: Script, source: Source, at: ast.AST, seed: str) -> str:
    """The ranks drew different numbers before."""
    if script.ranks < 2 or "rank" in seed.lower():
        return seed
    return f'{seed} + int({source.spell("os.environ", at)}.get("RANK", 0))'


def fixed_seed(script: Script, source: Source, at: ast.AST) -> str:
    """A number that no other generator of the script has, lest the two give the same draws."""
    numbers = {
        node.value
        for seed in _seeds_in(script)
        for node in ast.walk(seed)
        if isinstance(node, ast.Constant)
    }
    # Each rank adds its number, which must not lead to another generator's seed.
    taken = numbers | script.new_seeds
    number = next(n for n in itertools.count(0, 1000 if script.ranks > 1 else 1) if n not in taken)
    script.new_seeds.add(number)
    return for_each_rank(script, source, at, str(number))


def _loads_data(script: Script, cause: Cause) -> bool:
    functions = (place.source.function_of(place.statement) for place in script.stack(cause))
    return any(function and _IN_LOADER.search(function.name) for function in functions)


def _seedings_of_torch(script: Script) -> list[tuple[Source, ast.Call]]:
    calls = ((source, call) for source in script.sources.values() for call in source.all(ast.Call))
    return [(source, call) for source, call in calls if _SEEDS_TORCH.search(source.meaning(call))]


def _from_own_generator(script: Script, source: Source, at: ast.AST) -> str:
    """A draw from a generator that the patch adds, and that nothing seeds again."""
    if not any(name.id == _SEED_SOURCE for name in source.all(ast.Name)) and not any(
        _SEED_SOURCE + " =" in edit.text for edit in source.edits
    ):
        imports = source.imports(before=getattr(at, "lineno", 0))
        beside = imports[-1] if imports else source.first_statement()
        made = f"{source.spell('random.Random', beside)}({fixed_seed(script, source, beside)})"
        script.put_after_imports(
            source, imports[-1] if imports else None, f"{_SEED_SOURCE} = {made}"
        )
    return f"{_SEED_SOURCE}.getrandbits(31)"


def is_in_loader(script: Script, cause: Cause) -> bool:
    """Whether the cause showed in a loader's worker, and not in a helper of the script's own."""
    sources = {script.entry(cause), *(place.source for place in script.stack(cause))}
    return _loads_data(script, cause) or not any(
        _STARTS_WORKERS.search(source.text) for source in sources
    )


def seed_for(script: Script, cause: Cause, source: Source, at: ast.AST) -> str:
    """An expression that repeats from run to run, and gives another seed each time that it runs."""
    if cause["in_helper"] and not is_in_loader(script, cause):
        raise UnsafeError(
            "it runs in a thread or a process of the script's, where each task needs a seed of "
            "its own, such as its number"
        )
    script.entry(cause)
    runs_once = not cause["in_helper"] and script.runs_once(source, at)
    # A script that takes its seed as an option must go on following that.
    own_seeds = (seed for seed in _seeds_in(script) if not _is_within(source, seed, at))
    if runs_once and (cause["seeded_at"] or all(isinstance(s, ast.Constant) for s in own_seeds)):
        return fixed_seed(script, source, at)
    if any(_OF_ARRAYS.search(s.text) for s in script.sources.values()) and not cause["in_helper"]:
        return _from_own_generator(script, source, at)
    again = [(s, call) for s, call in _seedings_of_torch(script) if not script.runs_once(s, call)]
    if cause["in_helper"] or _loads_data(script, cause):
        # torch gives each of a loader's workers another seed in each epoch, and nothing else does.
        scopes = [s.function_of(call) for s, call in again if not _is_within(s, at, call)]
        if source.function_of(at) in scopes:
            raise UnsafeError("its function seeds torch too, so each item needs a seed of its own")
    elif again or cause["seeded_at"]:
        return _from_own_generator(script, source, at)
    return for_each_rank(script, source, at, f"int({source.spell('torch.randint', at)}(2**31, ()))")


def _is_within(source: Source, node: ast.AST, outer: ast.AST) -> bool:
    return node is outer or outer in source.around(node)
