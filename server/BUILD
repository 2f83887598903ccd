load("//tools/bazel:layers.bzl", "cc_module")

cc_module(
    name = "server",
    deps = [
        "//platform:clock",
        "//platform:files",
        "//platform:limits",
        "//platform/net:address",
        "//platform/net:rpc",
        "//proto:health_descriptor",
        "//server/core",
        "//server/core:ticker",
        "//server/rpc:grpc_server",
        "//server/scheduling:auditor",
        "//server/scheduling:ownership",
        "//server/slurm:supply",
        "//server/web:http_server",
        "//server/web:monitoring",
        "//server/web:site",
    ],
)
