load("//tools/bazel:layers.bzl", "cc_module")

cc_module(name = "alignment")

cc_module(
    name = "journal",
    deps = [
        "//platform:json",
        "//proto:journal",
        "@conda//:protobuf",
    ],
)

cc_module(
    name = "pairing",
    deps = [
        ":alignment",
        ":journal",
    ],
)

cc_module(
    name = "taint",
    deps = ["//proto:journal"],
)

cc_module(
    name = "event_values",
    deps = [
        ":pairing",
        ":taint",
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
    name = "origin",
    deps = ["//proto:journal"],
)

cc_module(
    name = "origins",
    deps = [
        ":event_trace",
        ":origin",
        ":pairing",
        ":taint",
    ],
)

cc_module(
    name = "kernel_blame",
    deps = [":event_values"],
)

cc_module(
    name = "flow",
    deps = [
        ":collectives",
        ":event_values",
        ":journal",
        ":kernel_blame",
        ":origin",
        ":origins",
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
    name = "collectives",
    deps = [
        ":taint",
    ],
)
