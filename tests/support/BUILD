package(default_visibility = ["//tests:__subpackages__"])

cc_library(
    name = "fixtures",
    testonly = True,
    srcs = ["fixtures.cc"],
    hdrs = ["fixtures.h"],
    deps = [
        "//platform:files",
        "//recorder/trace:trace_writer",
        "@conda//:abseil",
        "@conda//:gtest",
        "@conda//:protobuf",
    ],
)

cc_library(
    name = "tsan_locks",
    testonly = False,
    srcs = ["tsan_locks.cc"],
    linkopts = [
        "-ldl",
        "-Wl,--export-dynamic-symbol=__tsan_default_*,--export-dynamic-symbol=_ZN*4absl*Mutex*",
    ],
    visibility = ["//visibility:public"],
    deps = ["@conda//:abseil"],
    alwayslink = True,
)
