load("//tools/bazel:layers.bzl", "users")

package(default_visibility = users())

cc_library(
    name = "c_types",
    hdrs = ["twinrun_recorder.h"],
)

# What the LibTorch API's sources include.
filegroup(
    name = "shipped_headers",
    srcs = [
        "twinrun_recorder.h",
        "//recorder/digest:xxh3.h",
        "//recorder/session:contract.h",
        "//recorder/trace:trace_format.h",
    ],
)
