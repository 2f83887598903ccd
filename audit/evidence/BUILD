package(default_visibility = ["//visibility:public"])

cc_library(
    name = "archives",
    srcs = ["archives.cc"],
    hdrs = ["archives.h"],
    deps = [
        ":bag",
        "//audit",
        "//platform:files",
        "//platform:text",
        "//proto:snapshot",
        "@conda//:abseil",
        "@conda//:libarchive",
    ],
)

cc_library(
    name = "bag",
    srcs = ["bag.cc"],
    hdrs = ["bag.h"],
    deps = [
        "//platform:files",
        "//platform/crypto:sha256",
        "@conda//:abseil",
    ],
)

cc_library(
    name = "derived_files",
    srcs = ["derived_files.cc"],
    hdrs = ["derived_files.h"],
    deps = [
        "//audit/compare:trace_scan",
        "//audit/report/formats:csv",
        "//platform:files",
        "//proto:evidence",
        "//proto:report",
        "@conda//:abseil",
    ],
)

cc_library(
    name = "evidence_document",
    srcs = ["evidence_document.cc"],
    hdrs = ["evidence_document.h"],
    deps = [
        "//audit/report/sections:document",
        "//audit/report/sections:findings",
        "//platform:text",
        "//proto:evidence",
        "@conda//:abseil",
    ],
)

cc_library(
    name = "export",
    srcs = ["export.cc"],
    hdrs = ["export.h"],
    deps = [
        ":archives",
        ":bag",
        ":derived_files",
        ":evidence_document",
        ":recomputation",
        ":statement",
        "//audit",
        "//audit/job:secrets",
        "//audit/report/formats:html",
        "//audit/report/sections:document",
        "//audit/verdict:obstacle",
        "//platform:files",
        "//platform:json",
        "//platform:proto_time",
        "//platform:version",
        "//platform/crypto:signing",
        "//proto:evidence",
        "//proto:snapshot",
        "//recorder/trace:trace_format",
        "@conda//:abseil",
        "@conda//:re2",
    ],
)

cc_library(
    name = "pickled_tensors",
    srcs = ["pickled_tensors.cc"],
    hdrs = ["pickled_tensors.h"],
    deps = ["@conda//:abseil"],
)

cc_library(
    name = "recomputation",
    srcs = ["recomputation.cc"],
    hdrs = ["recomputation.h"],
    deps = [
        ":bag",
        "//audit/kinds:planner",
        "//audit/kinds:spec",
        "//platform:files",
        "//platform:version",
        "//proto:job",
        "@conda//:abseil",
        "@conda//:protobuf",
    ],
)

cc_library(
    name = "sign_off",
    srcs = ["sign_off.cc"],
    hdrs = ["sign_off.h"],
    deps = [
        ":bag",
        ":statement",
        "//platform:proto_time",
        "//platform:text",
        "//platform/crypto:signing",
        "//proto:evidence",
        "@conda//:abseil",
    ],
)

cc_library(
    name = "statement",
    srcs = ["statement.cc"],
    hdrs = ["statement.h"],
    deps = [
        ":bag",
        "//platform:json",
        "//platform:version",
        "//platform/crypto:signing",
        "//proto:evidence",
        "@conda//:abseil",
    ],
)

cc_library(
    name = "verification",
    srcs = ["verification.cc"],
    hdrs = ["verification.h"],
    deps = [
        ":bag",
        ":derived_files",
        ":log_chain",
        ":recomputation",
        ":sign_off",
        ":statement",
        ":weights_match",
        "//audit/report/formats:html",
        "//platform:json",
        "//platform:text",
        "//platform:version",
        "//platform/crypto:sha256",
        "//platform/crypto:signing",
        "//proto:evidence",
        "@conda//:abseil",
        "@conda//:protobuf",
    ],
)

cc_library(
    name = "weights_files",
    srcs = ["weights_files.cc"],
    hdrs = ["weights_files.h"],
    deps = [
        ":archives",
        ":bag",
        ":pickled_tensors",
        "//platform:files",
        "//platform:json",
        "//platform/crypto:sha256",
        "@conda//:abseil",
        "@conda//:protobuf",
        "@conda//:re2",
    ],
)

cc_library(
    name = "weights_match",
    srcs = ["weights_match.cc"],
    hdrs = ["weights_match.h"],
    deps = [
        ":bag",
        ":weights_files",
        "//audit/compare:trace_scan",
        "//platform:json",
        "//platform:text",
        "//proto:evidence",
        "@conda//:abseil",
    ],
)

cc_library(
    name = "saved_weights",
    srcs = ["saved_weights.cc"],
    hdrs = ["saved_weights.h"],
    deps = [
        ":bag",
        ":weights_files",
        "//audit/compare:trace_scan",
        "//platform:files",
        "//platform:json",
        "//platform/crypto:sha256",
        "//proto:evidence",
        "//proto:results",
        "@conda//:abseil",
    ],
)

cc_library(
    name = "log_chain",
    srcs = ["log_chain.cc"],
    hdrs = ["log_chain.h"],
    deps = [
        "//platform/crypto:sha256",
        "//proto:access",
        "@conda//:abseil",
    ],
)
