package(default_visibility = ["//visibility:public"])

cc_library(
    name = "curve",
    srcs = ["curve.cc"],
    hdrs = ["curve.h"],
    deps = [
        "//audit/statistics",
        "//proto:seeds",
    ],
)

cc_library(
    name = "metric_text",
    srcs = ["metric_text.cc"],
    hdrs = ["metric_text.h"],
    deps = [
        "//platform:text",
        "@conda//:abseil",
        "@conda//:protobuf",
        "@conda//:re2",
    ],
)

cc_library(
    name = "plan",
    srcs = ["plan.cc"],
    hdrs = ["plan.h"],
    deps = [
        ":metric_text",
        "//audit/compare:scalars",
        "//audit/job:spec_rules",
        "//audit/verdict:observations",
        "//platform:text",
        "//proto:run",
        "//proto:spec",
        "@conda//:abseil",
        "@conda//:re2",
    ],
)

cc_library(
    name = "sample",
    srcs = ["sample.cc"],
    hdrs = ["sample.h"],
    deps = [
        ":curve",
        ":metric_text",
        ":plan",
        "//audit",
        "//audit/compare:scalars",
        "//audit/verdict:obstacle",
        "//audit/verdict:run_summary",
        "//platform:files",
        "//platform:text",
        "//platform/crypto:sha256",
        "@conda//:abseil",
    ],
)

cc_library(
    name = "seeds_audit",
    srcs = ["seeds_audit.cc"],
    hdrs = ["seeds_audit.h"],
    deps = [
        ":plan",
        ":study",
        "//audit",
        "//audit/verdict:observations",
        "//audit/verdict:repeat_audit",
        "@conda//:abseil",
    ],
)

cc_library(
    name = "sentences",
    srcs = ["sentences.cc"],
    hdrs = ["sentences.h"],
    deps = [
        "//proto:seeds",
        "@conda//:abseil",
    ],
)

cc_library(
    name = "study",
    srcs = ["study.cc"],
    hdrs = ["study.h"],
    deps = [
        ":plan",
        ":sample",
        ":sentences",
        "//audit/statistics",
        "//audit/verdict:obstacle",
        "@conda//:abseil",
    ],
)
