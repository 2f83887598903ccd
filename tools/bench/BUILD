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
        "//client/api:client",
        "//recorder/trace:trace_writer",
        "//worker/output:server_link",
        "@conda//:abseil",
    ],
)
