package(default_visibility = ["//tests:__subpackages__"])

cc_library(
    name = "audit",
    hdrs = ["audit.h"],
    visibility = [
        "//server:__pkg__",
        "//tests:__subpackages__",
    ],
    deps = ["//proto:job"],
)

cc_library(
    name = "fingerprint_diff",
    srcs = ["fingerprint_diff.cc"],
    hdrs = ["fingerprint_diff.h"],
    deps = [
        "//proto:fingerprint",
        "@conda//:abseil",
        "@conda//:protobuf",
    ],
)

cc_library(
    name = "headline",
    srcs = ["headline.cc"],
    hdrs = ["headline.h"],
    deps = [
        "//platform:text",
        "//proto:report",
        "@conda//:abseil",
    ],
)

cc_library(
    name = "observations",
    srcs = ["observations.cc"],
    hdrs = ["observations.h"],
    deps = [
        "//proto:job",
        "@conda//:abseil",
    ],
)

cc_library(
    name = "obstacle",
    srcs = ["obstacle.cc"],
    hdrs = ["obstacle.h"],
    deps = [
        ":trace_scan",
        "//platform:proto_time",
        "//platform:text",
        "//proto:job",
        "@conda//:abseil",
    ],
)

cc_library(
    name = "output_comparison",
    srcs = ["output_comparison.cc"],
    hdrs = ["output_comparison.h"],
    deps = [
        ":trace_scan",
        "//platform:text",
        "//proto:report",
        "@conda//:abseil",
    ],
)

cc_library(
    name = "planner",
    srcs = ["planner.cc"],
    hdrs = ["planner.h"],
    visibility = [
        "//server:__pkg__",
        "//tests:__subpackages__",
    ],
    deps = [
        ":audit",
        ":repeat_audit",
        "@conda//:abseil",
    ],
)

cc_library(
    name = "record_diff",
    srcs = ["record_diff.cc"],
    hdrs = ["record_diff.h"],
    copts = ["-O2"],
    deps = [
        "//recorder:trace_reader",
        "@conda//:abseil",
    ],
)

cc_library(
    name = "repeat_audit",
    srcs = ["repeat_audit.cc"],
    hdrs = ["repeat_audit.h"],
    deps = [
        ":audit",
        ":fingerprint_diff",
        ":headline",
        ":observations",
        ":obstacle",
        ":run_comparison",
        "@conda//:abseil",
    ],
)

cc_library(
    name = "run_comparison",
    srcs = ["run_comparison.cc"],
    hdrs = ["run_comparison.h"],
    deps = [
        ":output_comparison",
        ":stream_comparison",
        ":trace_scan",
        "//platform:text",
        "//proto:report",
        "@conda//:abseil",
    ],
)

cc_library(
    name = "spec",
    srcs = ["spec.cc"],
    hdrs = ["spec.h"],
    visibility = [
        "//client:__pkg__",
        "//server:__pkg__",
        "//tests:__subpackages__",
    ],
    deps = [
        "//platform:proto_time",
        "//proto:spec",
        "@conda//:abseil",
    ],
)

cc_library(
    name = "stream_comparison",
    srcs = ["stream_comparison.cc"],
    hdrs = ["stream_comparison.h"],
    copts = ["-O2"],
    deps = [
        ":record_diff",
        ":trace_scan",
        "//platform:text",
        "//proto:report",
        "@conda//:abseil",
    ],
)

cc_library(
    name = "text_report",
    srcs = ["text_report.cc"],
    hdrs = ["text_report.h"],
    visibility = [
        "//client:__pkg__",
        "//tests:__subpackages__",
    ],
    deps = [
        ":observations",
        "//platform:text",
        "//proto:report",
        "@conda//:abseil",
    ],
)

cc_library(
    name = "trace_scan",
    srcs = ["trace_scan.cc"],
    hdrs = ["trace_scan.h"],
    deps = [
        "//platform:text",
        "//recorder:instruction_set",
        "//recorder:trace_reader",
        "@conda//:abseil",
    ],
)
