load("//tools/bazel:layers.bzl", "cc_module")

cc_module(
    name = "difference_map",
    deps = [
        "//audit/compare:record_diff",
        "//platform:text",
        "//proto:report",
    ],
)

cc_module(
    name = "thinned_series",
    deps = ["//proto:timeline"],
)

cc_module(
    name = "timelines",
    deps = [
        ":difference_map",
        ":thinned_series",
        "//audit",
        "//audit/compare:stream_comparison",
        "//audit/compare:trace_scan",
        "//platform:text",
    ],
)
