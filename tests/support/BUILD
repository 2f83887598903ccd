package(default_visibility = ["//tests:__subpackages__"])

cc_library(
    name = "fixtures",
    testonly = True,
    srcs = ["fixtures.cc"],
    hdrs = ["fixtures.h"],
    deps = [
        "//platform:files",
        "//recorder:trace_writer",
        "@conda//:abseil",
        "@conda//:gtest",
        "@conda//:protobuf",
    ],
)
