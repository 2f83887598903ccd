package(default_visibility = [
    "//audit:__subpackages__",
    "//client:__subpackages__",
    "//server:__subpackages__",
    "//tests:__subpackages__",
])

cc_library(
    name = "difference_map",
    srcs = ["difference_map.cc"],
    hdrs = ["difference_map.h"],
    deps = [
        "//audit:record_diff",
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
        "//audit:stream_comparison",
        "//audit:trace_scan",
        "//platform:text",
        "@conda//:abseil",
    ],
)
