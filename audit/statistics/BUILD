package(default_visibility = ["//visibility:public"])

cc_library(
    name = "distributions",
    srcs = ["distributions.cc"],
    hdrs = ["distributions.h"],
    deps = ["@conda//:boost"],
)

cc_library(
    name = "statistics",
    srcs = ["statistics.cc"],
    hdrs = ["statistics.h"],
    deps = [
        ":distributions",
        "//proto:seeds",
    ],
)
