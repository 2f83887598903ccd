load("//tools/bazel:layers.bzl", "cc_module")

cc_module(
    name = "access",
    deps = [
        "//platform:enum_word",
        "//platform:proto_time",
        "//platform/crypto:random_id",
        "//platform/crypto:sha256",
        "//proto:access",
        "//server/storage:store",
    ],
)
