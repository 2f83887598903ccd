package(default_visibility = ["//tests:__subpackages__"])

cc_library(
    name = "lane_by_lane",
    testonly = True,
    hdrs = ["lane_by_lane.h"],
    deps = ["//recorder/cuda:kernel_source"],
)

cc_library(
    name = "stand_in_cuda_header",
    testonly = True,
    hdrs = ["stand_in_cuda.h"],
)

cc_binary(
    name = "libcuda.so.1",
    testonly = True,
    srcs = ["stand_in_cuda.cc"],
    copts = ["-fno-strict-aliasing"],
    linkopts = ["-Wl,-soname,libcuda.so.1"],
    linkshared = True,
    deps = [
        ":lane_by_lane",
        ":stand_in_cuda_header",
        "@cuda//:headers",
    ],
)

cc_binary(
    name = "libnvidia-ml.so.1",
    testonly = True,
    srcs = ["stand_in_nvml.cc"],
    linkshared = True,
    deps = ["@cuda//:headers"],
)
