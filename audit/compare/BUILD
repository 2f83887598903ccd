package(default_visibility = [
    "//audit:__subpackages__",
    "//client:__subpackages__",
    "//server:__subpackages__",
    "//tests:__subpackages__",
])

cc_library(
    name = "doubts",
    hdrs = ["doubts.h"],
    deps = ["//proto:report"],
)

cc_library(
    name = "evaluation",
    srcs = ["evaluation.cc"],
    hdrs = ["evaluation.h"],
    deps = [
        ":doubts",
        "//audit:trace_scan",
        "//platform:text",
        "@conda//:abseil",
    ],
)

cc_library(
    name = "printed",
    srcs = ["printed.cc"],
    hdrs = ["printed.h"],
    deps = [
        ":result_files",
        "//platform:files",
        "//platform:text",
        "//proto:report",
        "//proto:results",
        "@conda//:abseil",
    ],
)

cc_library(
    name = "result_files",
    srcs = ["result_files.cc"],
    hdrs = ["result_files.h"],
    deps = [
        ":doubts",
        "//platform:files",
        "//proto:results",
        "@conda//:abseil",
    ],
)

cc_library(
    name = "results",
    srcs = ["results.cc"],
    hdrs = ["results.h"],
    deps = [
        ":doubts",
        ":evaluation",
        ":printed",
        ":result_files",
        "//audit",
        "//audit:output_comparison",
        "//audit:trace_scan",
        "//platform:files",
        "//platform:json",
        "//proto:results",
        "@conda//:abseil",
    ],
)
