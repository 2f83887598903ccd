load("//recorder:options.bzl", "FAST")
load("//tools/bazel:layers.bzl", "cc_module")

cc_module(
    name = "libraries",
    copts = FAST,
    linkopts = ["-ldl"],
)

cc_module(name = "contract")

cc_module(
    name = "session",
    copts = ["-fvisibility=hidden"],
    deps = [
        ":contract",
        ":libraries",
        "@conda//:nlohmann_json",
    ],
)

exports_files(["contract.h"])
