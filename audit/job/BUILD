load("//tools/bazel:layers.bzl", "cc_module")

cc_module(
    name = "gpus",
    deps = [
        "//platform:text",
        "//proto:fingerprint",
        "//proto:spec",
    ],
)

cc_module(
    name = "secrets",
    deps = [
        "//platform:secrets",
        "//proto:job",
        "//proto:spec",
        "@conda//:protobuf",
        "@conda//:re2",
    ],
)

cc_module(name = "spec_rules")

cc_module(
    name = "message_fields",
    deps = ["@conda//:protobuf"],
)

cc_module(
    name = "framework",
    deps = ["//proto:fingerprint"],
)

cc_module(
    name = "abilities",
    deps = ["//proto:run"],
)

cc_module(
    name = "nodes",
    deps = [
        "//proto:run",
        "//proto:spec",
    ],
)
