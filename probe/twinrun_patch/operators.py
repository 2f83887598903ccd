"""Fixes for what torch computes: racing operators, memory that is never written, and dropout."""

import ast
import re

from . import arrays
from .script import Cause, Place, Script
from .source import Source, UnsafeError

_ZEROS = {"empty": "zeros", "empty_like": "zeros_like", "new_empty": "new_zeros"}
_CONSTRUCTORS = ("torch.Tensor", "torch.FloatTensor", "numpy.ndarray")
_STRICT = "torch.use_deterministic_algorithms"
_DROPOUT = re.compile(r"torch\.nn\.functional\.\w*dropout\w*")
_NO_GRADIENTS = ("torch.no_grad", "torch.inference_mode")


def _is_constant(node: ast.AST, value: bool) -> bool:
    return isinstance(node, ast.Constant) and node.value is value


def _switch_back(source: Source, *, is_strict: bool = False) -> list[str]:
    """Undoes the script's own choices against determinism."""
    changes = []
    for assignment in source.all(ast.Assign):
        target, value = source.meaning(assignment.targets[0]), assignment.value
        for setting, wanted in (("benchmark", False), ("deterministic", True)):
            if target == f"torch.backends.cudnn.{setting}" and not _is_constant(value, wanted):
                source.replace(value, str(wanted))
                changes.append(f"sets cudnn.{setting} to {wanted}")
    for call in source.all(ast.Call):
        if source.meaning(call) == _STRICT and call.args and not _is_constant(call.args[0], True):
            source.replace(call.args[0], "True")
            changes.append("switches deterministic algorithms on")
        for keyword in call.keywords if source.meaning(call) == _STRICT and is_strict else ():
            if keyword.arg == "warn_only" and not _is_constant(keyword.value, False):
                source.replace(keyword.value, "False")
                changes.append("switches strict deterministic algorithms on")
        for keyword in call.keywords if source.meaning(call).endswith("Trainer") else ():
            wanted_value = {"benchmark": False, "deterministic": True}.get(keyword.arg or "")
            if wanted_value is not None and not _is_constant(keyword.value, wanted_value):
                source.replace(keyword.value, str(wanted_value))
                changes.append(f"gives the trainer {keyword.arg}={wanted_value}")
    return changes


def racing_operator(script: Script, cause: Cause) -> str:
    if cause.get("pin", {}).get("kind") == "KIND_ONE_THREAD":
        raise UnsafeError("only one thread cures it, which would slow all of training")
    if "enable_op_determinism" in cause.get("fix", ""):
        return arrays.op_determinism(script, cause)
    if "XLA_FLAGS" in cause.get("fix", ""):
        raise UnsafeError("XLA's flags belong in the command's environment")
    if "FLASH_ATTENTION" in cause.get("fix", ""):
        value = '.setdefault("FLASH_ATTENTION_DETERMINISTIC", "1")'
        return "adds " + script.put_at_top(cause, "os.environ", value)
    is_strict = "warn_only=False" in cause.get("fix", "")
    sources = dict.fromkeys([script.entry(cause), *(place.source for place in script.stack(cause))])
    changes = [change for source in sources for change in _switch_back(source, is_strict=is_strict)]
    if any(change.endswith((" on", "deterministic=True")) for change in changes):
        return ", and ".join(changes)
    if script.gpus and not any("CUBLAS_WORKSPACE_CONFIG" in source.text for source in sources):
        changes.append(
            "adds "
            + script.put_at_top(
                cause, "os.environ", '.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")'
            )
        )
    arguments = "(True, warn_only=True)" if "warn_only=True" in cause.get("fix", "") else "(True)"
    return ", and ".join([*changes, "adds " + script.put_at_top(cause, _STRICT, arguments)])


def autotuning(_script: Script, _cause: Cause, place: Place) -> str:
    source = place.source
    values = [
        one.value
        for one in ast.walk(place.statement)
        if (isinstance(one, ast.keyword) and one.arg == "benchmark")
        or (isinstance(one, ast.Assign) and source.meaning(one.targets[0]).endswith(".benchmark"))
    ]
    if not values:
        raise UnsafeError("a library switches it on for this line, so look for its option")
    for value in values:
        source.replace(value, "False")
    return "sets cudnn.benchmark to False"


def missing_settings(script: Script, cause: Cause) -> str:
    """The cause's subject holds the lines that the report advises."""
    lines = [line for line in cause["subject"].splitlines() if not line.startswith("import ")]
    if not lines or "PYTHONHASHSEED" in cause["subject"]:
        raise UnsafeError(
            "no line was found at fault, so run the script with the report's settings"
        )
    parts = (re.fullmatch(r"([\w.]+)(.*)", line) for line in lines)
    return "adds " + "; ".join(script.put_at_top(cause, part[1], part[2]) for part in parts if part)


def uninitialised(_script: Script, _cause: Cause, place: Place) -> str:
    source = place.source
    names = {call: source.meaning(call).rpartition(".")[2] for call in place.calls()}
    calls = [call for call, name in names.items() if name in _ZEROS]
    # These allocate only if they are given sizes, which is certain only of the line's one call.
    constructors = [call for call in names if source.meaning(call) in _CONSTRUCTORS]
    if not (calls := calls or constructors * (len(constructors) == 1)):
        raise UnsafeError(
            "it is not clear which call allocates, so initialise what this line makes"
        )
    for call in calls:
        source.rename(call, _ZEROS.get(names[call], "zeros"))
    changed = [source.code(call.func) for call in calls]
    return f"uses zeros in place of {', '.join(changed)}(). Check that you want zeros there"


def _dropout_follows_mode(place: Place) -> str:
    source = place.source
    function = source.function_of(place.statement)
    is_method = function is not None and [a.arg for a in function.args.args[:1]] == ["self"]
    for call in place.calls():
        meaning, keywords = source.meaning(call), {k.arg: k.value for k in call.keywords}
        is_attention = meaning.endswith("scaled_dot_product_attention") and "dropout_p" in keywords
        if not (is_attention or _DROPOUT.fullmatch(meaning)):
            continue
        mode = [*call.args[2:3], *filter(None, [keywords.get("training")])]
        if not is_method:
            raise UnsafeError(
                "the line is outside a module, so it cannot know when the model trains"
            )
        if "training" in source.code(call).replace("training=", ""):
            return ""
        if is_attention:
            source.wrap(keywords["dropout_p"], "", " if self.training else 0.0")
        elif mode:
            raise UnsafeError("the line asks for dropout in so many words, which may be on purpose")
        else:
            source.add_argument(call, "training=self.training")
        return "lets eval() switch this dropout off"
    return ""


def _evaluation_mode(script: Script) -> str:
    source, call_statement = (place := script.place(script.evaluated_at)).source, place.statement
    methods = (c.func for c in source.all(ast.Call) if isinstance(c.func, ast.Attribute))
    models = {
        ast.unparse(m.value)
        for m in methods
        if m.attr in ("parameters", "train", "load_state_dict", "to")
    }
    called = [ast.unparse(call.func) for call in place.calls()]
    called = [name for name in called if name in models or re.search(r"(?:model|net)$", name)]
    blocks = [
        outer
        for outer in (call_statement, *source.around(call_statement))
        if isinstance(outer, ast.With)
        and any(source.meaning(item.context_expr) in _NO_GRADIENTS for item in outer.items)
    ]
    block = blocks[0] if blocks else call_statement
    leaves_early = any(
        isinstance(n, (ast.Return, ast.Break, ast.Continue)) for n in ast.walk(block)
    )
    is_plain = isinstance(block, (ast.With, ast.Assign, ast.AugAssign, ast.Expr))
    # `train()` would also wake a part that the script keeps frozen.
    sets_modes = any(
        re.search(r"\.eval\(|\.train\([^)]", one.text) for one in script.sources.values()
    )
    if len(set(called)) != 1 or leaves_early or sets_modes or not is_plain:
        raise UnsafeError(
            "it is not clear where evaluation begins and ends, so call eval() and train() there"
        )
    source.insert_before(block, f"{called[0]}.eval()")
    source.insert_after(block, f"{called[0]}.train()")
    return f"calls {called[0]}.eval() before the evaluation, and train() after it"


def dropout(script: Script, _cause: Cause, place: Place) -> str:
    return _dropout_follows_mode(place) or _evaluation_mode(script)
