package(default_visibility = ["//visibility:public"])

cc_library(
    name = "alignment",
    srcs = ["alignment.cc"],
    hdrs = ["alignment.h"],
)

cc_library(
    name = "cause_text",
    srcs = ["cause_text.cc"],
    hdrs = ["cause_text.h"],
    deps = [
        ":origin",
        "@conda//:abseil",
    ],
)

cc_library(
    name = "event_trace",
    srcs = ["event_trace.cc"],
    hdrs = ["event_trace.h"],
    deps = [
        ":event_values",
        ":pairing",
    ],
)

cc_library(
    name = "event_values",
    srcs = ["event_values.cc"],
    hdrs = ["event_values.h"],
    deps = [
        ":pairing",
        ":taint",
    ],
)

cc_library(
    name = "explanation",
    srcs = ["explanation.cc"],
    hdrs = ["explanation.h"],
    deps = [
        ":cause_text",
        ":replays",
        ":trials",
        "//audit/planning:lab",
        "//audit/planning:minimise",
        "//platform:text",
        "@conda//:abseil",
    ],
)

cc_library(
    name = "flow",
    srcs = ["flow.cc"],
    hdrs = ["flow.h"],
    deps = [
        ":event_trace",
        ":event_values",
        ":journal",
        ":origin",
        ":pairing",
        ":taint",
        "//proto:report",
        "@conda//:abseil",
    ],
)

cc_library(
    name = "hazards",
    srcs = ["hazards.cc"],
    hdrs = ["hazards.h"],
    deps = [
        ":journal",
        ":origin",
    ],
)

cc_library(
    name = "journal",
    srcs = ["journal.cc"],
    hdrs = ["journal.h"],
    deps = [
        "//platform:json",
        "//proto:journal",
        "@conda//:abseil",
        "@conda//:protobuf",
    ],
)

cc_library(
    name = "origin",
    hdrs = ["origin.h"],
    deps = ["//proto:journal"],
)

cc_library(
    name = "pairing",
    srcs = ["pairing.cc"],
    hdrs = ["pairing.h"],
    deps = [
        ":alignment",
        ":journal",
    ],
)

cc_library(
    name = "replays",
    srcs = ["replays.cc"],
    hdrs = ["replays.h"],
    deps = [
        ":hazards",
        ":suspects",
        "//audit/planning:lab",
        "//platform:text",
        "@conda//:abseil",
    ],
)

cc_library(
    name = "suspects",
    srcs = ["suspects.cc"],
    hdrs = ["suspects.h"],
    deps = [
        ":flow",
        ":hazards",
        ":journal",
        ":origin",
        "//proto:report",
        "@conda//:abseil",
    ],
)

cc_library(
    name = "taint",
    srcs = ["taint.cc"],
    hdrs = ["taint.h"],
    deps = [
        "//proto:journal",
        "@conda//:abseil",
    ],
)

cc_library(
    name = "trials",
    srcs = ["trials.cc"],
    hdrs = ["trials.h"],
    deps = [
        ":cause_text",
        ":replays",
        "//audit/planning:lab",
        "@conda//:abseil",
    ],
)
