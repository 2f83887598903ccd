package(default_visibility = ["//tests:__subpackages__"])

cc_test(
    name = "trace_test",
    size = "small",
    srcs = ["trace_test.cc"],
    deps = [
        "//platform:files",
        "//recorder:trace_reader",
        "//recorder:trace_writer",
        "//tests/support:fixtures",
        "@conda//:gtest",
    ],
)
