package(default_visibility = ["//visibility:public"])

cc_library(
    name = "process",
    srcs = ["process.cc"],
    hdrs = ["process.h"],
    deps = [
        "//platform:files",
        "//worker/supervisor:process_tree",
        "//worker/supervisor:protocol",
        "@conda//:abseil",
    ],
)
