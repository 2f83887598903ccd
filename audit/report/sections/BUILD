package(default_visibility = ["//visibility:public"])

cc_library(
    name = "causes",
    srcs = ["causes.cc"],
    hdrs = ["causes.h"],
    deps = [
        "//audit/report:outline",
        "//platform:text",
        "//proto:report",
        "@conda//:abseil",
    ],
)

cc_library(
    name = "changes",
    srcs = ["changes.cc"],
    hdrs = ["changes.h"],
    deps = [
        "//audit/report:outline",
        "//platform:enum_word",
        "//platform:text",
        "//proto:report",
        "@conda//:abseil",
    ],
)

cc_library(
    name = "diagnosis",
    srcs = ["diagnosis.cc"],
    hdrs = ["diagnosis.h"],
    deps = [
        ":causes",
        "//audit/report:outline",
        "//audit/verdict:observations",
        "//proto:report",
        "@conda//:abseil",
    ],
)

cc_library(
    name = "document",
    srcs = ["document.cc"],
    hdrs = ["document.h"],
    deps = [
        ":causes",
        ":changes",
        ":diagnosis",
        ":findings",
        ":restarts",
        ":results",
        ":seeds",
        "//audit/job:message_fields",
        "//audit/report:outline",
        "//audit/report/plots:timeline_plots",
        "//platform:enum_word",
        "//platform:text",
        "//proto:job",
        "//proto:job_service",
        "@conda//:abseil",
        "@conda//:re2",
    ],
)

cc_library(
    name = "findings",
    srcs = ["findings.cc"],
    hdrs = ["findings.h"],
    deps = [
        ":results",
        "//audit/report:outline",
        "//platform:enum_word",
        "//platform:proto_time",
        "//platform:text",
        "//proto:report",
        "@conda//:abseil",
        "@conda//:protobuf",
    ],
)

cc_library(
    name = "restarts",
    srcs = ["restarts.cc"],
    hdrs = ["restarts.h"],
    deps = [
        ":findings",
        "//audit/report:outline",
        "//audit/report/plots:timeline_plots",
        "//proto:report",
        "@conda//:abseil",
    ],
)

cc_library(
    name = "results",
    srcs = ["results.cc"],
    hdrs = ["results.h"],
    deps = [
        "//audit/report:outline",
        "//audit/verdict:observations",
        "//platform:text",
        "//proto:report",
        "@conda//:abseil",
    ],
)

cc_library(
    name = "seeds",
    srcs = ["seeds.cc"],
    hdrs = ["seeds.h"],
    deps = [
        ":findings",
        "//audit/kinds/seeds:sentences",
        "//audit/report:outline",
        "//audit/report/plots:seed_plots",
        "//audit/statistics",
        "//platform:enum_word",
        "//platform:text",
        "//proto:report",
        "@conda//:abseil",
    ],
)
