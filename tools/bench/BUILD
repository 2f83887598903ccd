cc_binary(
    name = "comparison",
    srcs = ["comparison.cc"],
    deps = [
        "//audit/verdict:repeat_audit",
        "//recorder:trace_writer",
        "@conda//:abseil",
    ],
)

cc_binary(
    name = "load",
    srcs = ["load.cc"],
    deps = [
        "//client/api:client",
        "//recorder:trace_writer",
        "//worker:server_link",
        "@conda//:abseil",
    ],
)
