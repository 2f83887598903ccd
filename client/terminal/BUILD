package(default_visibility = ["//visibility:public"])

cc_library(
    name = "terminal",
    srcs = ["terminal.cc"],
    hdrs = ["terminal.h"],
    deps = [
        "//platform:json",
        "//platform:proto_time",
        "//platform:text",
    ],
)

cc_library(
    name = "progress",
    srcs = ["progress.cc"],
    hdrs = ["progress.h"],
    deps = [
        ":terminal",
        "//platform:proto_time",
        "//platform:text",
        "//proto:job",
        "@conda//:abseil",
    ],
)

cc_library(
    name = "interrupts",
    srcs = ["interrupts.cc"],
    hdrs = ["interrupts.h"],
)
