"""Fixes for the global generators: one that is never seeded, seeded late, or lost at a fork."""

import ast

from .script import Cause, Place, Script
from .seed_values import GLOBAL_SEEDERS, fixed_seed, for_each_rank, is_in_loader
from .source import FUNCTIONS, Source, UnsafeError


def _is_seeding(source: Source, statement: ast.AST) -> bool:
    call = statement.value if isinstance(statement, ast.Expr) else None
    return isinstance(call, ast.Call) and "seed" in source.meaning(call).rpartition(".")[2]


def _seeder(cause: Cause) -> str:
    if cause["subject"] not in GLOBAL_SEEDERS:
        raise UnsafeError("twinrun does not know how that generator is seeded")
    return GLOBAL_SEEDERS[cause["subject"]]


def _precedes(source: Source, statement: ast.stmt, stack: list[Place]) -> bool:
    """Whether it runs before the cause, as far as one scope shows."""
    scope = source.function_of(statement)
    beside = [
        p.line for p in stack if p.source is source and source.function_of(p.statement) is scope
    ]
    return all(statement.lineno < line for line in beside)


def _started_by(script: Script, cause: Cause) -> tuple[Source, ast.FunctionDef, ast.Call] | None:
    """The function that a child process runs, and the call that starts it."""
    for place in reversed(script.stack(cause)):
        if not isinstance(function := place.source.function_of(place.statement), ast.FunctionDef):
            continue
        for source in (place.source, script.entry(cause)):
            for call in source.all(ast.Call):
                given = [
                    *call.args[:1],
                    *(k.value for k in call.keywords if k.arg in ("target", "fn")),
                ]
                if function.name in map(ast.unparse, given):
                    return place.source, function, call
    return None


def in_each_child(script: Script, cause: Cause) -> str:
    started, seed = _started_by(script, cause), ""
    if started is not None:
        source, function, call = started
        how, first = ast.unparse(call.func).rpartition(".")[2], source.first_statement(function)
        numbers = call.args[1:2] and ast.unparse(call.args[1]).startswith("range(")
        is_numbered = function.args.args and (how == "spawn" or (how.endswith("map") and numbers))
        starter = source if call in source.all(ast.Call) else script.entry(cause)
        if is_numbered and script.runs_once(starter, call):
            seed = f"{fixed_seed(script, source, first)} + {function.args.args[0].arg}"
        elif how == "Process":
            # Processes are named in the order that they are made.
            seed = source.spell("multiprocessing.current_process", first) + "().name"
            if cause["subject"] != "random":
                seed = f"{source.spell('zlib.crc32', first)}({seed}.encode())"
    if not seed:
        raise UnsafeError(
            "each task of the child processes needs a seed of its own, such as its number"
        )
    source.insert_before(first, line := f"{source.spell(_seeder(cause), first)}({seed})")
    return f"gives each child process a seed of its own, with {line}"


def _at_top(script: Script, cause: Cause) -> str:
    source, after = script.top(cause)
    seed = fixed_seed(script, source, after or source.first_statement())
    return "adds " + script.put_at_top(cause, _seeder(cause), f"({seed})")


def unseeded(script: Script, cause: Cause) -> str:
    stack, entry = script.stack(cause), script.entry(cause)
    # A spawned child runs the top of the script again, so all would get one seed from there.
    if cause["in_helper"] and not is_in_loader(script, cause) and "spawn" in entry.text:
        return in_each_child(script, cause)
    for source in (entry, *(place.source for place in stack)):
        for statement in source.all(ast.Expr):
            call = statement.value
            if not (
                isinstance(call, ast.Call)
                and call.args
                and source.meaning(call) in GLOBAL_SEEDERS.values()
            ):
                continue
            if (
                not source.all(ast.Call, call.args[0])
                and script.runs_once(source, statement)
                and source.meaning(call) != _seeder(cause)
                and _precedes(source, statement, stack)
            ):
                seed = for_each_rank(script, source, statement, source.code(call.args[0]))
                source.insert_after(
                    statement, line := f"{source.spell(_seeder(cause), statement)}({seed})"
                )
                return f"adds {line} beside the script's own seeding"
    return _at_top(script, cause)


def _seeding_statements(script: Script, cause: Cause) -> list[tuple[Source, ast.stmt]]:
    """The line that seeds, and the calls of the script's own function that holds it."""
    source, statement = (place := script.place(cause["seeded_at"])).source, place.statement
    found = [(source, statement)] if _is_seeding(source, statement) else []
    if (function := source.function_of(statement)) and "seed" in function.name:
        for other in dict.fromkeys(p.source for p in script.stack(cause)):
            calls = (s for s in other.all(ast.Expr) if _is_seeding(other, s))
            found += [(other, s) for s in calls if other.meaning(s.value).endswith(function.name)]
    return found


def _can_move(source: Source, seeding: ast.stmt, above: ast.stmt) -> bool:
    """Whether nothing that it reads is defined between the two."""
    read = {name.id for name in source.all(ast.Name, seeding)}
    for node in ast.walk(source.parent(seeding)):
        if above.lineno <= getattr(node, "lineno", 0) < seeding.lineno:
            is_stored = isinstance(getattr(node, "ctx", None), ast.Store)
            defined = {name.id for name in source.all(ast.Name, node)} if is_stored else set()
            if isinstance(node, (*FUNCTIONS, ast.alias)):
                defined = {getattr(node, "asname", None) or node.name.partition(".")[0]}
            if defined & read:
                return False
    return seeding.lineno == seeding.end_lineno


def seeded_late(script: Script, cause: Cause) -> str:
    for source, seeding in _seeding_statements(script, cause):
        # Above the draws of a loop, it would give each turn the same ones.
        block = source.parent(seeding) if script.runs_once(source, seeding) else None
        for place in (place for place in script.stack(cause) if place.source is source):
            inward = [place.statement, *source.around(place.statement)][:-1]
            above = next((s for s in inward if source.parent(s) is block), None)
            is_above = isinstance(above, ast.stmt) and not isinstance(
                above, (*FUNCTIONS, ast.ClassDef)
            )
            if (
                isinstance(above, ast.stmt)
                and is_above
                and above.lineno < seeding.lineno
                and _can_move(source, seeding, above)
            ):
                source.insert_before(above, line := source.code(seeding))
                source.remove(seeding)
                return f"moves {line} above the first draw"
    return _at_top(script, cause) + ", since the script's own seeding cannot be moved up"
