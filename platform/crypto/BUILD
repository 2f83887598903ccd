load("//tools/bazel:layers.bzl", "cc_module", "users")

package(default_visibility = users())

cc_module(
    name = "sha256",
    deps = [
        "@conda//:abseil",
        "@conda//:openssl",
    ],
)

cc_module(
    name = "signing",
    deps = [
        ":sha256",
        "@conda//:abseil",
        "@conda//:openssl",
    ],
)

cc_module(
    name = "random_id",
    deps = [
        "@conda//:abseil",
        "@conda//:openssl",
    ],
)
