package(default_visibility = ["//visibility:public"])

cc_library(
    name = "probe_notes",
    srcs = ["probe_notes.cc"],
    hdrs = ["probe_notes.h"],
    deps = [
        "//platform:files",
        "//platform:text",
        "//proto:run",
        "//recorder/preload:settings",
        "//worker/supervisor:process_tree",
        "@conda//:abseil",
        "@conda//:protobuf",
    ],
)

cc_library(
    name = "result_reader",
    srcs = ["result_reader.cc"],
    hdrs = ["result_reader.h"],
    deps = [
        ":installation",
        ":launch",
        "//platform:files",
        "//platform:json",
        "//platform:secrets",
        "//proto:results",
        "//recorder/preload:settings",
        "//recorder/trace:trace_format",
        "//worker/process",
        "//worker/workspace",
        "@conda//:abseil",
        "@conda//:protobuf",
    ],
)

cc_library(
    name = "installation",
    srcs = ["installation.cc"],
    hdrs = ["installation.h"],
    deps = [
        "//platform:files",
        "@conda//:abseil",
    ],
)

cc_library(
    name = "launch",
    srcs = ["launch.cc"],
    hdrs = ["launch.h"],
    deps = [
        ":installation",
        "//platform:files",
        "//platform:text",
        "//proto:worker_service",
        "//recorder/preload:file_log",
        "//recorder/preload:settings",
        "//worker/process",
        "//worker/workspace",
        "@conda//:abseil",
        "@conda//:protobuf",
        "@conda//:re2",
    ],
)
