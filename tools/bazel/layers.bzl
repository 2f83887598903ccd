"""Which folder may use which. Bazel enforces it through each package's visibility."""

# The packages of each top folder, from the bottom up. A package may use those before it.
LAYERS = {
    "audit": ["", "job", "statistics", "compare", "verdict", "planning", "journals", "causes", "timeline"] +
             ["kinds/baseline", "kinds/diagnose", "kinds/check", "kinds/diff/values", "kinds/diff", "kinds/record", "kinds/resume", "kinds/seeds", "kinds"] +
             ["history", "report", "report/plots", "report/sections", "report/formats", "evidence"],
    "client": ["terminal", "api", "spec", "snapshot", "cli", "record", "commands", ""],
    "platform": ["", "crypto", "net"],
    "proto": [""],
    "recorder": ["", "digest", "trace", "cuda", "session", "abi", "preload", "libtorch"],
    "server": ["storage", "auth", "reports", "scheduling", "monitoring", "slurm", "core", "rpc", "web", ""],
    "worker": ["supervisor", "workspace", "inputs", "process", "machine", "probe", "output", "nodes", "record", ""],
}

# What each top folder may use of the others. Of the client, only `main` knows the server, and
# only it and `record` know the worker.
USES = {
    "//audit:__subpackages__": ["platform", "proto", "recorder/digest", "recorder/trace"],
    "//client/record:__pkg__": ["worker"],
    "//client:__pkg__": ["server", "worker"],
    "//client:__subpackages__": ["audit", "platform", "proto", "recorder/trace"],
    "//server:__subpackages__": ["audit", "platform", "proto", "recorder/trace"],
    "//worker:__subpackages__": ["platform", "proto", "recorder/digest", "recorder/preload", "recorder/session", "recorder/trace"],
}

def users():
    """Gives the visibility of the calling package, which must be in LAYERS.

    Returns:
      The packages that may depend on it, with the tests, the benchmarks and the installation.
    """
    package = native.package_name()
    top, _, rest = package.partition("/")
    above = LAYERS[top][LAYERS[top].index(rest) + 1:]
    inside = ["//{}:__pkg__".format((top + "/" + name).rstrip("/")) for name in above]
    outside = [user for user, used in USES.items() if top in used or package in used]
    return inside + outside + ["//:__pkg__", "//tests:__subpackages__", "//tools/bench:__pkg__"]

def cc_module(name, more_srcs = [], deps = [], **kwargs):
    """Defines a library that the layers above may use.

    Args:
      name: that of its header and, if there is one, its source.
      more_srcs: any further sources.
      deps: all that it uses. Abseil is added, except to code that runs in a user's processes.
      **kwargs: passed to the cc_library.
    """
    srcs = native.glob([name + ".cc"], allow_empty = True) + more_srcs
    if not native.package_name().startswith(("recorder", "worker/supervisor")):
        deps = deps + ["@conda//:abseil"]
    native.cc_library(name = name, srcs = srcs, hdrs = [name + ".h"], deps = deps, visibility = users(), **kwargs)
