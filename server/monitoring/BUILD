package(default_visibility = ["//visibility:public"])

cc_library(
    name = "metrics",
    srcs = ["metrics.cc"],
    hdrs = ["metrics.h"],
    deps = [
        ":job_events",
        "//platform:enum_word",
        "//platform:proto_time",
        "//platform:version",
        "//server/scheduling:scheduler",
        "@conda//:abseil",
        "@conda//:prometheus",
    ],
)

cc_library(
    name = "event_log",
    srcs = ["event_log.cc"],
    hdrs = ["event_log.h"],
    deps = [
        ":job_events",
        "//platform:enum_word",
        "//platform:text",
        "//server/scheduling:scheduler",
        "@conda//:abseil",
    ],
)

cc_library(
    name = "job_events",
    srcs = ["job_events.cc"],
    hdrs = ["job_events.h"],
    deps = ["//server/scheduling:scheduler"],
)
