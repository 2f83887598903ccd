package(default_visibility = [
    "//audit:__subpackages__",
    "//client:__subpackages__",
    "//server:__subpackages__",
    "//tests:__subpackages__",
])

cc_library(
    name = "curve",
    srcs = ["curve.cc"],
    hdrs = ["curve.h"],
    deps = [
        ":statistics",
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
        "//audit:observations",
        "//audit:scalars",
        "//audit:spec_rules",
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
        "//audit:obstacle",
        "//audit:run_summary",
        "//audit:scalars",
        "//platform:files",
        "//platform:sha256",
        "//platform:text",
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
        "//audit:observations",
        "//audit:repeat_audit",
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
    name = "statistics",
    srcs = ["statistics.cc"],
    hdrs = ["statistics.h"],
    deps = [
        "//audit:distributions",
        "//proto:seeds",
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
        ":statistics",
        "//audit:obstacle",
        "@conda//:abseil",
    ],
)
