load("//tools/bazel:layers.bzl", "cc_module")

cc_module(
    name = "commands",
    deps = [
        "//platform:files",
        "//platform:program",
        "//platform:text",
        "//platform/crypto:sha256",
        "@conda//:re2",
    ],
)

cc_module(
    name = "supply",
    deps = [
        ":commands",
        "//audit/job:nodes",
        "//platform:clock",
        "//platform:proto_time",
        "//server/monitoring:event_log",
        "//server/scheduling:scheduler",
        "//server/storage:store",
    ],
)
