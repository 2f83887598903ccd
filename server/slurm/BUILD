package(default_visibility = ["//visibility:public"])

cc_library(
    name = "commands",
    srcs = ["commands.cc"],
    hdrs = ["commands.h"],
    deps = [
        "//platform:files",
        "//platform:program",
        "//platform:text",
        "//platform/crypto:sha256",
        "@conda//:abseil",
    ],
)

cc_library(
    name = "supply",
    srcs = ["supply.cc"],
    hdrs = ["supply.h"],
    deps = [
        ":commands",
        "//platform:clock",
        "//platform:proto_time",
        "//server/monitoring:event_log",
        "//server/scheduling:scheduler",
        "//server/storage:store",
        "@conda//:abseil",
    ],
)
