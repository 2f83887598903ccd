load("//recorder:options.bzl", "FAST")

package(default_visibility = ["//visibility:public"])

cc_library(
    name = "libraries",
    srcs = ["libraries.cc"],
    hdrs = ["libraries.h"],
    copts = FAST,
    linkopts = ["-ldl"],
)
