# The BUILD file of @conda. Headers are system headers here: the prefix's path holds the hash of
# its lock file, so a changed lock rebuilds everything.

load("@bazel_tools//tools/cpp:unix_cc_toolchain_config.bzl", "cc_toolchain_config")
load(":prefix.bzl", "HAS_CUDA_LIBTORCH", "PREFIX")

package(default_visibility = ["//visibility:public"])

TOOL = PREFIX + "/bin/x86_64-conda-linux-gnu-"

cc_toolchain_config(
    name = "config",
    abi_libc_version = "2.28",
    abi_version = "local",
    compile_flags = [
        "-isystem",
        PREFIX + "/include",
        "-Wall",
        "-Wextra",
        "-Werror",
        # Abseil's status macros set this off under an `if` without braces.
        "-Wno-dangling-else",
        "-fstack-protector-strong",
        # Abseil's layout depends on NDEBUG, and conda builds it with NDEBUG set.
        "-DNDEBUG",
    ],
    compiler = "gcc",
    cpu = "k8",
    cxx_builtin_include_directories = [PREFIX],
    cxx_flags = ["-std=c++20"],
    host_system_name = "local",
    link_flags = [
        "-L" + PREFIX + "/lib",
        "-Wl,--as-needed,--gc-sections,--build-id,-z,relro,-z,now",
        "-pthread",
    ],
    # -O1 builds a third faster than -O2. The hot paths ask for more in their own targets.
    opt_compile_flags = [
        "-O1",
        "-ffunction-sections",
        "-fdata-sections",
    ],
    target_libc = "glibc",
    target_system_name = "x86_64-conda-linux-gnu",
    tool_paths = {
        "ar": TOOL + "ar",
        "cpp": TOOL + "cpp",
        "dwp": "/bin/false",
        "gcc": TOOL + "g++",
        "gcov": TOOL + "gcov",
        "ld": TOOL + "ld",
        "llvm-cov": "/bin/false",
        "nm": TOOL + "nm",
        "objcopy": TOOL + "objcopy",
        "objdump": TOOL + "objdump",
        "strip": TOOL + "strip",
    },
    toolchain_identifier = "conda-gcc",
)

filegroup(name = "empty")

cc_toolchain(
    name = "cc",
    all_files = ":empty",
    compiler_files = ":empty",
    dwp_files = ":empty",
    linker_files = ":empty",
    objcopy_files = ":empty",
    strip_files = ":empty",
    toolchain_config = ":config",
)

toolchain(
    name = "toolchain",
    toolchain = ":cc",
    toolchain_type = "@bazel_tools//tools/cpp:toolchain_type",
)

# Protobuf's link line holds every Abseil library that the project uses but one.
cc_library(
    name = "protobuf",
    linkopts = ["%{protobuf}"],
)

cc_library(
    name = "abseil",
    linkopts = ["-labsl_status_builder"],
    deps = [":protobuf"],
)

cc_library(
    name = "grpc",
    linkopts = ["%{grpc}"],
    deps = [":protobuf"],
)

cc_library(
    name = "grpc_reflection",
    linkopts = ["-lgrpc++_reflection"],
    deps = [":grpc"],
)

cc_library(
    name = "sqlite",
    linkopts = ["-lsqlite3"],
)

cc_library(
    name = "openssl",
    linkopts = ["-lcrypto"],
)

cc_library(
    name = "yaml_cpp",
    linkopts = ["-lyaml-cpp"],
)

cc_library(
    name = "libtorch",
    hdrs = glob(["torch_api/**/*.h"]),
    includes = ["torch_api"],
    linkopts = [
        "-ltorch_cpu",
        "-lc10",
    ] + ([
        # No symbol is taken from these two, which register their operators as they load.
        "-Wl,--push-state,--no-as-needed,-ltorch_cuda,-l:libcudnn.so.9,--pop-state",
        "-lc10_cuda",
        "-l:libcudart.so.12",
    ] if HAS_CUDA_LIBTORCH else []),
)

cc_library(
    name = "re2",
    linkopts = ["-lre2"],
    deps = [":abseil"],
)

cc_library(
    name = "prometheus",
    linkopts = ["-lprometheus-cpp-core"],
)

cc_library(
    name = "httplib",
    defines = ["CPPHTTPLIB_OPENSSL_SUPPORT"],
    linkopts = ["-lssl"],
    deps = [":openssl"],
)

# Static, so that only zip and tar come along, and not the GPL library of a format that is unused.
cc_library(
    name = "libarchive",
    linkopts = [
        "-l:libarchive.a",
        "-l:libbz2.a",
        "-l:libiconv.a",
        "-l:liblzma.so.5",
        "-lzstd",
        "-lz",
        "-lcrypto",
    ],
)

cc_library(
    name = "iconv",
    linkopts = ["-l:libiconv.a"],
)

cc_library(name = "inja")

cc_library(name = "nlohmann_json")

cc_library(name = "boost")

cc_library(name = "cli11")

# The header, for code that compiles XXH3 into itself.
cc_library(name = "xxhash_header")

# The stock library, the oracle of the digest's tests.
cc_library(
    name = "xxhash",
    linkopts = ["-lxxhash"],
)

cc_library(
    name = "gtest",
    testonly = True,
    linkopts = [
        "-lgmock_main",
        "-lgmock",
        "-lgtest",
    ],
)
