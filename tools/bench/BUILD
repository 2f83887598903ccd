cc_binary(
    name = "comparison",
    srcs = ["comparison.cc"],
    deps = [
        "//audit/verdict:repeat_audit",
        "//recorder/trace:trace_writer",
        "@conda//:abseil",
    ],
)

cc_binary(
    name = "load",
    srcs = ["load.cc"],
    deps = [
        ":made_up",
        "//client/api:client",
        "@conda//:abseil",
    ],
)

cc_library(
    name = "made_up",
    srcs = ["made_up.cc"],
    hdrs = ["made_up.h"],
    deps = [
        "//platform:files",
        "//recorder/trace:trace_writer",
        "//worker/output:server_link",
        "@conda//:abseil",
    ],
)

cc_binary(
    name = "ranks",
    srcs = ["ranks.cc"],
    deps = [
        ":made_up",
        "//client/api:client",
        "@conda//:abseil",
    ],
)
