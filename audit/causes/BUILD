load("//tools/bazel:layers.bzl", "cc_module")

cc_module(name = "alignment")

cc_module(
    name = "event_trace",
    deps = [
        ":event_values",
        ":pairing",
    ],
)

cc_module(
    name = "event_values",
    deps = [
        ":pairing",
        ":taint",
    ],
)

cc_module(
    name = "explanation",
    deps = [
        ":catalogue",
        ":replays",
        ":trials",
        "//audit/job:abilities",
        "//audit/planning:lab",
        "//audit/planning:minimise",
        "//platform:text",
    ],
)

cc_module(
    name = "flow",
    deps = [
        ":event_trace",
        ":event_values",
        ":journal",
        ":origin",
        ":pairing",
        ":taint",
        "//proto:report",
    ],
)

cc_module(
    name = "hazards",
    deps = [
        ":journal",
        ":origin",
    ],
)

cc_module(
    name = "journal",
    deps = [
        "//platform:json",
        "//proto:journal",
        "@conda//:protobuf",
    ],
)

cc_module(
    name = "origin",
    deps = ["//proto:journal"],
)

cc_module(
    name = "pairing",
    deps = [
        ":alignment",
        ":journal",
    ],
)

cc_module(
    name = "replays",
    deps = [
        ":hazards",
        ":suspects",
        "//audit/planning:lab",
        "//platform:text",
    ],
)

cc_module(
    name = "suspects",
    deps = [
        ":catalogue",
        ":flow",
        ":hazards",
        ":journal",
        ":origin",
        "//proto:report",
    ],
)

cc_module(
    name = "taint",
    deps = ["//proto:journal"],
)

cc_module(
    name = "trials",
    deps = [
        ":catalogue",
        ":replays",
        "//audit/planning:lab",
    ],
)

cc_module(
    name = "catalogue",
    deps = [
        ":origin",
        "//proto:run",
    ],
)
