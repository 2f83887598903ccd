load("//tools/bazel:layers.bzl", "cc_module", "users")

package(default_visibility = users())

cc_module(name = "alignment")

cc_module(
    name = "cause_text",
    deps = [
        ":origin",
        "@conda//:abseil",
    ],
)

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
        ":cause_text",
        ":replays",
        ":trials",
        "//audit/planning:lab",
        "//audit/planning:minimise",
        "//platform:text",
        "@conda//:abseil",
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
        "@conda//:abseil",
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
        "@conda//:abseil",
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
        "@conda//:abseil",
    ],
)

cc_module(
    name = "suspects",
    deps = [
        ":flow",
        ":hazards",
        ":journal",
        ":origin",
        "//proto:report",
        "@conda//:abseil",
    ],
)

cc_module(
    name = "taint",
    deps = [
        "//proto:journal",
        "@conda//:abseil",
    ],
)

cc_module(
    name = "trials",
    deps = [
        ":cause_text",
        ":replays",
        "//audit/planning:lab",
        "@conda//:abseil",
    ],
)
