"""The layers of the Python source. tools/bazel/layers.bzl has those of the C++."""

import ast
import collections
import graphlib
import importlib.util

import pytest

from support.project import ROOT

# The layers of the probe, from the bottom up. Each may import those before it.
LAYERS = ["link", "interpreter", "record", "framework", "session", "process", "results", "steps"]
LAYERS += ["settings", "causes", "replay", "frameworks", "attach"]
SOURCES = ("audit", "client", "platform", "probe", "recorder", "server", "tests", "tools", "worker")


def imports_of(top):
    """By module, all that it imports anywhere in its text."""
    found = {}
    for path in top.rglob("*.py"):
        parts = path.relative_to(top.parent).with_suffix("").parts
        names = found[".".join(parts).removesuffix(".__init__")] = set()
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import):
                names |= {alias.name for alias in node.names}
            elif isinstance(node, ast.ImportFrom):
                given = "." * node.level + (node.module or "")
                base = importlib.util.resolve_name(given, ".".join(parts[:-1]))
                for alias in node.names:
                    file = top.parent.joinpath(*base.split("."), alias.name + ".py")
                    names.add(f"{base}.{alias.name}" if file.exists() else base)
    return found


PROBE = imports_of(ROOT / "probe/twinrun_probe")


def packages(names):
    return {name.partition(".")[0] for name in names}


def test_a_layer_of_the_probe_imports_only_those_below_it():
    def layer(module):
        return LAYERS.index(module.split(".")[1])

    edges = [(module, name) for module, names in PROBE.items() for name in names & PROBE.keys()]
    assert [edge for edge in edges if layer(edge[0]) < layer(edge[1])] == []


def test_the_probe_has_no_cycle_and_is_at_most_eight_modules_deep():
    graph = {module: names & PROBE.keys() for module, names in PROBE.items()}
    chains = {}
    for module in graphlib.TopologicalSorter(graph).static_order():
        chains[module] = [module, *max((chains[n] for n in graph[module]), key=len, default=[])]
    assert len(longest := max(chains.values(), key=len)) <= 8, longest


@pytest.mark.parametrize("framework", ["torch", "tensorflow", "jax"])
def test_only_a_frameworks_folder_imports_it_and_nothing_imports_that_folder(framework):
    folder = f"twinrun_probe.frameworks.{framework}"
    users = {m for m, names in PROBE.items() for n in names if n.startswith((framework, folder))}
    assert users and [module for module in users if not module.startswith(folder)] == []


def test_the_reader_of_results_and_the_users_package_need_no_probe():
    reader = set().union(*imports_of(ROOT / "probe/twinrun_results").values())
    assert not packages(reader) & {"torch", "twinrun", "twinrun_probe"}
    package = set().union(*imports_of(ROOT / "client/python/twinrun").values())
    assert not packages(package) & {"twinrun_probe", "twinrun_results"}


def test_the_probe_keeps_no_state_in_its_modules():
    files = (ROOT / "probe/twinrun_probe").rglob("*.py")
    trees = {path.name: ast.walk(ast.parse(path.read_text())) for path in files}
    assert [name for name, nodes in trees.items() if ast.Global in map(type, nodes)] == []


def test_no_folder_has_more_than_fifteen_modules():
    generated = ROOT / "client/python/twinrun/v1"
    modules = {
        path.with_suffix("")
        for top in SOURCES
        for path in (ROOT / top).rglob("*")
        if path.suffix in (".cc", ".h", ".py") and path.stem != "__init__"
    }
    sizes = collections.Counter(path.parent for path in modules if path.parent != generated)
    assert {folder: size for folder, size in sizes.items() if size > 15} == {}
