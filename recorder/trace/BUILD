load("//recorder:options.bzl", "FAST")

package(default_visibility = ["//visibility:public"])

cc_library(
    name = "trace_format",
    hdrs = ["trace_format.h"],
    deps = ["//recorder/digest:instruction_set"],
)

cc_library(
    name = "trace_reader",
    srcs = ["trace_reader.cc"],
    hdrs = ["trace_reader.h"],
    copts = ["-O2"],
    deps = [
        ":trace_format",
        "//recorder/digest:instruction_set",
    ],
)

cc_library(
    name = "trace_writer",
    srcs = ["trace_writer.cc"],
    hdrs = ["trace_writer.h"],
    copts = FAST,
    deps = [
        ":trace_format",
        "//recorder/digest:instruction_set",
    ],
)

exports_files(["trace_format.h"])
