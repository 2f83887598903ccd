package(default_visibility = ["//visibility:public"])

cc_library(
    name = "figures",
    hdrs = ["figures.h"],
)

cc_library(
    name = "outline",
    srcs = ["outline.cc"],
    hdrs = ["outline.h"],
    deps = [
        ":figures",
        "@conda//:abseil",
    ],
)
