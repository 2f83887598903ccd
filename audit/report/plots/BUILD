load("//tools/bazel:layers.bzl", "cc_module")

cc_module(
    name = "axis",
    deps = ["//audit/report:figures"],
)

cc_module(
    name = "plot",
    deps = [
        ":axis",
        "//audit/report:figures",
    ],
)

cc_module(
    name = "seed_plots",
    deps = [
        ":axis",
        ":plot",
        "//audit/kinds/seeds:sentences",
        "//audit/report:outline",
        "//proto:seeds",
    ],
)

cc_module(
    name = "timeline_plots",
    deps = [
        ":axis",
        ":plot",
        "//audit/report:outline",
        "//platform:text",
        "//proto:report",
    ],
)
