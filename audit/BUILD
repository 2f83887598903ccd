load("//tools/bazel:layers.bzl", "cc_module", "users")

package(default_visibility = users())

cc_module(
    name = "audit",
    deps = ["//proto:job"],
)
