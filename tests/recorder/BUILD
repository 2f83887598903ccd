package(default_visibility = ["//tests:__subpackages__"])

cc_test(
    name = "trace_test",
    size = "small",
    srcs = ["trace_test.cc"],
    deps = [
        "//platform:files",
        "//recorder/trace:trace_reader",
        "//recorder/trace:trace_writer",
        "//tests/support:fixtures",
        "@conda//:gtest",
    ],
)

cc_test(
    name = "kernel_test",
    size = "small",
    srcs = ["kernel_test.cc"],
    copts = ["-O2"],
    deps = [
        "//recorder/cuda:batch",
        "//tests/support/nvidia:lane_by_lane",
        "@conda//:gtest",
        "@conda//:xxhash",
    ],
)

cc_test(
    name = "gpu_test",
    size = "small",
    srcs = [
        "gpu_test.cc",
        "//tests/support/nvidia:libcuda.so.1",
    ],
    deps = [
        "//recorder:c_types",
        "//recorder/abi:c_abi",
        "//recorder/abi:record_queue",
        "//recorder/trace:trace_reader",
        "//tests/support:fixtures",
        "//tests/support/nvidia:stand_in_cuda_header",
        "@conda//:gtest",
    ],
)
