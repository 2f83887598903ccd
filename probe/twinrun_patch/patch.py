"""Picks the fix for each kind of cause, and gathers their edits as a twinrun.v1.Patch."""

import base64
from collections.abc import Callable

from . import arrays, entropy, operators, orders, seeds
from .script import Cause, Place, Script, label
from .source import UnsafeError

# These change the line at fault, and each further line that the cause names.
_AT_LINE: dict[str, Callable[[Script, Cause, Place], str]] = {
    "ENTROPY": entropy.unseeded_generator,
    "CLOCK": entropy.picked_seed,
    "PROCESS_ID": entropy.picked_seed,
    "HASH_ORDER": orders.hash_order,
    "ADDRESS_ORDER": orders.address_order,
    "FILE_ORDER": orders.file_order,
    "COMPLETION_ORDER": orders.completion_order,
    "LIBRARY": orders.library,
    "UNINITIALISED_MEMORY": operators.uninitialised,
    "DROPOUT_IN_EVALUATION": operators.dropout,
    "SHARED_BUFFER": arrays.shared_buffer,
    "AUTOTUNING": operators.autotuning,
}
_ELSEWHERE: dict[str, Callable[[Script, Cause], str]] = {
    "UNSEEDED_GENERATOR": seeds.unseeded,
    "SEEDED_LATE": seeds.seeded_late,
    "SEED_LOST_AT_FORK": seeds.in_each_child,
    "OPERATOR": operators.racing_operator,
    "COMPILED_REGION": operators.racing_operator,
    "MISSING_SETTINGS": operators.missing_settings,
    "PARALLEL_DATA": arrays.op_determinism,
}
_NO_FIX = {
    "KERNEL": "the kernel itself has to add its parts up in a fixed order",
    "COLLECTIVE": "NCCL's settings belong in the command's environment",
    "UNAWAITED_COLLECTIVE": "only you know how long it may run in the background",
    "SAMPLING": "greedy decoding would give other text, and a seed would only hide the sampling",
    "SHARED_GENERATOR": "each task needs a generator of its own, which changes how they are called",
    "CONCURRENCY": "running the tasks one at a time would undo their purpose",
}


def _fix(script: Script, cause: Cause) -> str:
    kind = cause["kind"].removeprefix("KIND_")
    if kind in ("UNSEEDED_GENERATOR", "SEEDED_LATE") and "picks its own seed" in cause["summary"]:
        return entropy.picked_seed(script, cause, script.place(label(cause)))
    if kind in _ELSEWHERE:
        return _ELSEWHERE[kind](script, cause)
    if kind not in _AT_LINE:
        raise UnsafeError(_NO_FIX.get(kind, "twinrun does not know why the value differs"))
    # A further line that needs a change of its own shows again when the patch is tested.
    changes = [_AT_LINE[kind](script, cause, script.place(label(cause)))]
    for text in cause["also_at"]:
        try:
            changes.append(_AT_LINE[kind](script, cause | {"call": ""}, script.place(text)))
        except UnsafeError:
            continue
    return ", and ".join(dict.fromkeys(changes))


def write_patch(script: Script, causes: list[Cause]) -> dict[str, object]:
    changes, refusals = [], []
    for cause in causes:
        where = label(cause) if cause["file"] else "the script"
        try:
            changes.append(f"For {where}, it {_fix(script, cause)}.")
        except UnsafeError as reason:
            refusals.append(f"No change is safe for {where}: {reason}.")
    edits = [
        {"file": name, "offset": offset, "length": length, "text": base64.b64encode(text).decode()}
        for name, source in script.sources.items()
        for offset, length, text in source.byte_edits()
    ]
    return {"edits": [] if refusals else edits, "changes": changes, "refusals": refusals}
