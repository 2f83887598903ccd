load("//tools/bazel:layers.bzl", "cc_module")

cc_module(
    name = "sha256",
    deps = ["@conda//:openssl"],
)

cc_module(
    name = "signing",
    deps = [
        ":sha256",
        "@conda//:openssl",
    ],
)

cc_module(
    name = "random_id",
    deps = ["@conda//:openssl"],
)

cc_module(
    name = "file_sha256",
    deps = [
        ":sha256",
        "//platform:files",
    ],
)
