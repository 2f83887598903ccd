package(default_visibility = ["//visibility:public"])

cc_library(
    name = "difference_map",
    srcs = ["difference_map.cc"],
    hdrs = ["difference_map.h"],
    deps = [
        "//audit/compare:record_diff",
        "//platform:text",
        "//proto:report",
        "@conda//:abseil",
    ],
)

cc_library(
    name = "thinned_series",
    srcs = ["thinned_series.cc"],
    hdrs = ["thinned_series.h"],
    deps = ["//proto:timeline"],
)

cc_library(
    name = "timelines",
    srcs = ["timelines.cc"],
    hdrs = ["timelines.h"],
    deps = [
        ":difference_map",
        ":thinned_series",
        "//audit",
        "//audit/compare:stream_comparison",
        "//audit/compare:trace_scan",
        "//platform:text",
        "@conda//:abseil",
    ],
)
