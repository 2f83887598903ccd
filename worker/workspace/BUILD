package(default_visibility = ["//visibility:public"])

cc_library(
    name = "caches",
    srcs = ["caches.cc"],
    hdrs = ["caches.h"],
    deps = [
        ":mirror",
        "//platform:files",
    ],
)

cc_library(
    name = "data_digest",
    srcs = ["data_digest.cc"],
    hdrs = ["data_digest.h"],
    deps = [
        "//platform:files",
        "//platform/crypto:sha256",
        "@conda//:abseil",
    ],
)

cc_library(
    name = "downloads",
    srcs = ["downloads.cc"],
    hdrs = ["downloads.h"],
    deps = [
        ":data_digest",
        "//platform:files",
        "@conda//:re2",
    ],
)

cc_library(
    name = "file_use",
    srcs = ["file_use.cc"],
    hdrs = ["file_use.h"],
    deps = [
        ":mirror",
        ":run_folder",
        "//platform:files",
        "//platform:kinds_of_file",
        "//platform:proto_time",
        "//platform:text",
        "//proto:job",
        "//proto:snapshot",
        "//recorder/preload:file_log",
        "@conda//:abseil",
        "@conda//:re2",
    ],
)

cc_library(
    name = "layer",
    srcs = ["layer.cc"],
    hdrs = ["layer.h"],
    deps = [
        "//platform:files",
        "//worker/supervisor:protocol",
        "@conda//:abseil",
    ],
)

cc_library(
    name = "left_files",
    srcs = ["left_files.cc"],
    hdrs = ["left_files.h"],
    deps = [
        "//platform:files",
        "//platform:text",
        "@conda//:abseil",
        "@conda//:re2",
    ],
)

cc_library(
    name = "metric_file",
    srcs = ["metric_file.cc"],
    hdrs = ["metric_file.h"],
    deps = [
        "//platform:files",
        "@conda//:abseil",
    ],
)

cc_library(
    name = "mirror",
    srcs = ["mirror.cc"],
    hdrs = ["mirror.h"],
    deps = [
        "//platform:files",
        "//platform:kinds_of_file",
    ],
)

cc_library(
    name = "run_folder",
    srcs = ["run_folder.cc"],
    hdrs = ["run_folder.h"],
    deps = [
        ":layer",
        ":mirror",
        ":unpack",
        "//platform:files",
        "//proto:job",
        "//proto:snapshot",
        "//worker/supervisor:protocol",
        "@conda//:abseil",
    ],
)

cc_library(
    name = "site",
    srcs = ["site.cc"],
    hdrs = ["site.h"],
    deps = [
        "//platform:files",
        "//platform:program",
        "//worker/supervisor:protocol",
    ],
)

cc_library(
    name = "unpack",
    srcs = ["unpack.cc"],
    hdrs = ["unpack.h"],
    deps = [
        "//platform:files",
        "//platform/crypto:sha256",
        "//proto:snapshot",
        "@conda//:abseil",
    ],
)

cc_library(
    name = "workspace",
    srcs = ["workspace.cc"],
    hdrs = ["workspace.h"],
    deps = [
        ":caches",
        ":layer",
        ":run_folder",
        ":site",
        "//platform:files",
        "//platform/crypto:sha256",
        "//proto:job",
        "//proto:snapshot",
        "@conda//:abseil",
        "@conda//:re2",
    ],
)
