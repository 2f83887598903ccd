load("@conda//:prefix.bzl", "PREFIX")
load("@cuda//:prefix.bzl", "NVCC_PREFIX")
load("//recorder:options.bzl", "FAST")
load("//tools/bazel:layers.bzl", "cc_module", "users")

package(default_visibility = users())

# Code for one of these also runs on later GPUs of the same major version. Any other GPU's driver
# compiles the PTX.
ARCHITECTURES = [
    70,
    75,
    80,
    86,
    89,
    90,
    100,
    120,
]

KERNEL_HEADERS = [
    "kernel.h",
    "launch.h",
    "xxh3_steps.h",
]

cc_library(
    name = "kernel_source",
    hdrs = KERNEL_HEADERS,
)

genrule(
    name = "kernel_fatbin",
    srcs = ["kernel.cu"] + KERNEL_HEADERS,
    outs = ["kernel.fatbin"],
    cmd = " ".join([
        NVCC_PREFIX + "/bin/nvcc",
        "-ccbin {}/bin/x86_64-conda-linux-gnu-g++".format(PREFIX),
        "-std=c++20 -I. -Werror all-warnings -Wno-deprecated-gpu-targets",
        "-gencode arch=compute_70,code=[compute_70,{}]".format(",".join(["sm_%d" % a for a in ARCHITECTURES])),
        "--fatbin $(location kernel.cu) -o $@",
    ]),
)

# In the section where NVIDIA's tools look for it.
genrule(
    name = "kernel_object",
    srcs = ["kernel.fatbin"],
    outs = ["kernel_image.pic.o"],
    cmd = """{}/bin/x86_64-conda-linux-gnu-as --noexecstack -o $@ <<EOF
        .section .nv_fatbin, "a"
        .balign 16
        .globl twinrun_kernel_image
        .hidden twinrun_kernel_image
        twinrun_kernel_image: .incbin "$<"
EOF""".format(PREFIX),
)

cc_module(
    name = "batch",
    copts = FAST,
    deps = [
        ":kernel_source",
        "//recorder:c_types",
        "//recorder/digest",
        "@conda//:xxhash_header",
    ],
)

cc_module(
    name = "driver",
    copts = FAST,
    linkopts = ["-ldl"],
    deps = ["@cuda//:headers"],
)

cc_module(
    name = "device",
    copts = FAST,
    more_srcs = [":kernel_object"],
    deps = [
        ":batch",
        ":driver",
        "//recorder:c_types",
        "//recorder/digest:instruction_set",
    ],
)

cc_module(
    name = "proven_devices",
    copts = FAST,
    deps = [
        ":device",
        "//recorder/digest",
    ],
)
