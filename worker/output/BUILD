load("//tools/bazel:layers.bzl", "cc_module")

cc_module(
    name = "hidden_log",
    deps = [
        "//platform:files",
        "//platform:limits",
        "//platform:secrets",
    ],
)

cc_module(
    name = "run_output",
    deps = [
        ":hidden_log",
        "//platform:files",
        "//platform:limits",
        "//platform:text",
        "//platform/net:rpc",
        "//proto:worker_service",
        "//recorder/trace:trace_reader",
        "//worker/workspace:metric_file",
    ],
)

cc_module(
    name = "server_link",
    deps = [
        "//platform/crypto:random_id",
        "//platform/net:address",
        "//platform/net:rpc",
        "//proto:worker_service",
        "@conda//:grpc",
    ],
)

cc_module(
    name = "run_secrets",
    deps = [
        "//platform:kinds_of_file",
        "//platform:secrets",
        "//proto:snapshot",
        "//proto:worker_service",
        "//worker/process",
        "//worker/workspace:run_folder",
    ],
)
