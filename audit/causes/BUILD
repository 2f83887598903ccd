load("//tools/bazel:layers.bzl", "cc_module")

cc_module(
    name = "explanation",
    deps = [
        ":catalogue",
        ":replays",
        ":search_runs",
        ":trials",
        ":usable_pins",
        "//audit/job:abilities",
        "//audit/planning:minimise",
        "//audit/verdict:source_lines",
        "//platform:text",
    ],
)

cc_module(
    name = "replays",
    deps = [
        ":search_runs",
        ":suspects",
        "//audit/journals:hazards",
        "//audit/planning:lab",
        "//platform:text",
    ],
)

cc_module(
    name = "suspects",
    deps = [
        ":catalogue",
        "//audit/journals:flow",
        "//audit/journals:hazards",
        "//audit/journals:journal",
        "//audit/journals:origin",
        "//proto:report",
    ],
)

cc_module(
    name = "trials",
    deps = [
        ":catalogue",
        ":replays",
        ":search_runs",
        "//audit/planning:lab",
        "//audit/planning:looks",
    ],
)

cc_module(
    name = "catalogue",
    deps = [
        ":wording",
        "//audit/job:framework",
        "//audit/journals:origin",
        "//audit/verdict:source_lines",
        "//proto:run",
    ],
)

cc_module(
    name = "search_runs",
    deps = [
        "//audit/job:abilities",
        "//audit/planning:lab",
        "//audit/verdict:obstacle",
    ],
)

cc_module(
    name = "usable_pins",
    deps = [
        "//audit/job:abilities",
        "//audit/job:framework",
        "//audit/journals:origin",
        "//audit/verdict:obstacle",
        "//proto:run",
    ],
)

cc_module(
    name = "wording",
    deps = [
        "//audit/job:framework",
        "//audit/journals:origin",
    ],
)
