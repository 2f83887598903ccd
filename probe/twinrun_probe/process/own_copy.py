"""Where a run works in a copy of the job's folder, has Python import from that copy.

An editable package, or PYTHONPATH, names the user's own folder, which may be edited meanwhile.
"""

import os
import sys


def _in_copy(path: str, origin: str, root: str) -> str:
    inside = os.path.relpath(os.path.realpath(path), origin)
    copy = os.path.normpath(os.path.join(root, inside))
    # What the copy only links to, such as a virtual environment, keeps its path.
    is_copied = os.path.realpath(copy) == copy and (
        os.path.exists(copy) or os.path.exists(copy + ".py")
    )
    return copy if os.path.isabs(path) and inside.split(os.sep)[0] != ".." and is_copied else path


def install(origin: str, root: str) -> None:
    if origin == root:
        return
    sys.path[:] = [_in_copy(path, origin, root) for path in sys.path]
    for name, module in list(sys.modules.items()):
        # Setuptools makes one of these for each editable package that has no `src` folder.
        if name.startswith("__editable__") and hasattr(module, "MAPPING"):
            for key, path in module.MAPPING.items():
                module.MAPPING[key] = _in_copy(path, origin, root)
