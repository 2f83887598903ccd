load("//tools/bazel:layers.bzl", "cc_module")

cc_module(
    name = "clock",
    deps = [":files"],
)

cc_module(
    name = "enum_word",
    deps = ["@conda//:protobuf"],
)

cc_module(name = "files")

cc_module(
    name = "json",
    deps = ["@conda//:protobuf"],
)

cc_module(
    name = "kinds_of_file",
    deps = [
        ":files",
        "@conda//:re2",
    ],
)

cc_module(name = "limits")

cc_module(
    name = "program",
    deps = [":files"],
)

cc_module(
    name = "proto_time",
    deps = ["@conda//:protobuf"],
)

cc_module(
    name = "secrets",
    deps = [
        "@conda//:protobuf",
        "@conda//:re2",
    ],
)

cc_module(name = "text")

cc_module(name = "unknown_fields")

cc_module(name = "version")

cc_module(name = "edits")

cc_module(name = "node_files")

cc_module(name = "follow_on_error")
