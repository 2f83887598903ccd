load("//tools/bazel:layers.bzl", "cc_module")

cc_module(
    name = "core",
    deps = [
        ":waiters",
        "//server/auth:access",
        "//server/monitoring:event_log",
        "//server/monitoring:metrics",
        "//server/scheduling:scheduler",
        "//server/storage:retention",
        "//server/storage:run_files",
        "//server/storage:store",
    ],
)

cc_module(name = "ticker")

cc_module(
    name = "waiters",
    deps = [":ticker"],
)

cc_module(
    name = "worker_list",
    deps = [
        "//proto:job_service",
        "//server/scheduling:scheduler",
        "//server/storage:store",
    ],
)
