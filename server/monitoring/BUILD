load("//tools/bazel:layers.bzl", "cc_module")

cc_module(
    name = "metrics",
    deps = [
        ":job_events",
        "//platform:enum_word",
        "//platform:proto_time",
        "//platform:version",
        "//server/scheduling:scheduler",
        "@conda//:prometheus",
    ],
)

cc_module(
    name = "event_log",
    deps = [
        ":job_events",
        "//platform:enum_word",
        "//platform:text",
        "//server/scheduling:scheduler",
    ],
)

cc_module(
    name = "job_events",
    deps = ["//server/scheduling:scheduler"],
)
