load("//tools/bazel:layers.bzl", "cc_module", "users")

package(default_visibility = users())

cc_module(name = "figures")

cc_module(
    name = "outline",
    deps = [":figures"],
)
