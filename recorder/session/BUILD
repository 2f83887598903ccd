load("//recorder:options.bzl", "FAST")
load("//tools/bazel:layers.bzl", "cc_module", "users")

package(default_visibility = users())

cc_module(
    name = "libraries",
    copts = FAST,
    linkopts = ["-ldl"],
)
