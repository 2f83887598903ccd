load("//tools/bazel:layers.bzl", "cc_module")

cc_module(
    name = "client",
    deps = [
        "//platform:files",
        "//platform:text",
        "//platform/crypto:random_id",
        "//platform/net:address",
        "//platform/net:rpc",
        "//proto:admin_service",
        "//proto:evidence_service",
        "//proto:job_service",
        "@conda//:grpc",
    ],
)
