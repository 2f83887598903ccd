package(default_visibility = ["//visibility:public"])

cc_library(
    name = "lab",
    srcs = ["lab.cc"],
    hdrs = ["lab.h"],
    deps = [
        "//audit",
        "//audit/verdict:repeat_audit",
        "//audit/verdict:run_summary",
        "//platform:proto_time",
        "@conda//:abseil",
    ],
)

cc_library(
    name = "minimise",
    srcs = ["minimise.cc"],
    hdrs = ["minimise.h"],
    deps = ["@conda//:abseil"],
)
