load("//tools/bazel:layers.bzl", "cc_module")

cc_module(
    name = "address",
    deps = ["//platform:files"],
)

cc_module(
    name = "rpc",
    deps = [
        ":address",
        "//platform:files",
        "//platform:text",
        "//platform/crypto:sha256",
        "@conda//:grpc",
    ],
)
