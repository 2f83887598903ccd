package(default_visibility = ["//visibility:public"])

cc_library(
    name = "sha256",
    srcs = ["sha256.cc"],
    hdrs = ["sha256.h"],
    deps = [
        "@conda//:abseil",
        "@conda//:openssl",
    ],
)

cc_library(
    name = "signing",
    srcs = ["signing.cc"],
    hdrs = ["signing.h"],
    deps = [
        ":sha256",
        "@conda//:abseil",
        "@conda//:openssl",
    ],
)

cc_library(
    name = "random_id",
    srcs = ["random_id.cc"],
    hdrs = ["random_id.h"],
    deps = [
        "@conda//:abseil",
        "@conda//:openssl",
    ],
)
