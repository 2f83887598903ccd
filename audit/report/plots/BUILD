package(default_visibility = ["//visibility:public"])

cc_library(
    name = "axis",
    srcs = ["axis.cc"],
    hdrs = ["axis.h"],
    deps = [
        "//audit/report:figures",
        "@conda//:abseil",
    ],
)

cc_library(
    name = "plot",
    srcs = ["plot.cc"],
    hdrs = ["plot.h"],
    deps = [
        ":axis",
        "//audit/report:figures",
        "@conda//:abseil",
    ],
)

cc_library(
    name = "seed_plots",
    srcs = ["seed_plots.cc"],
    hdrs = ["seed_plots.h"],
    deps = [
        ":axis",
        ":plot",
        "//audit/kinds/seeds:sentences",
        "//audit/report:outline",
        "//proto:seeds",
        "@conda//:abseil",
    ],
)

cc_library(
    name = "timeline_plots",
    srcs = ["timeline_plots.cc"],
    hdrs = ["timeline_plots.h"],
    deps = [
        ":axis",
        ":plot",
        "//audit/report:outline",
        "//platform:text",
        "//proto:report",
        "@conda//:abseil",
    ],
)
