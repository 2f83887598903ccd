package(default_visibility = ["//visibility:public"])

cc_library(
    name = "audit",
    hdrs = ["audit.h"],
    deps = [
        "//proto:job",
        "@conda//:abseil",
    ],
)
