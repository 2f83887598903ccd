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
        "//platform:files",
        "//platform:json",
        "//platform:secrets",
        "//proto:results",
        "//recorder:trace_format",
        "//recorder/preload:settings",
        "//worker:installation",
        "//worker:launch",
        "//worker:process",
        "//worker/workspace",
        "@conda//:abseil",
        "@conda//:protobuf",
    ],
)
