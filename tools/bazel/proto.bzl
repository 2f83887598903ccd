"""Compiles .proto files to C++ with the conda environment's protoc."""

load("@conda//:prefix.bzl", "PREFIX")

def proto_cc_library(name, src, imports, deps = [], service = False, **kwargs):
    """Builds one .proto file, included as "twinrun/v1/NAME.pb.h".

    Args:
      name: the cc_library to define.
      src: the .proto file, relative to this package, which is the import root.
      imports: every .proto file that `src` may import.
      deps: the libraries of its imports.
      service: whether to generate gRPC code as well.
      **kwargs: passed to the cc_library.
    """
    stems = [src.removesuffix("proto") + kind for kind in (["pb", "grpc.pb"] if service else ["pb"])]
    command = "{0}/bin/protoc -I{0}/include -I{1} --cpp_out=$(RULEDIR)".format(PREFIX, native.package_name())
    if service:
        command += " --plugin=protoc-gen-grpc={}/bin/grpc_cpp_plugin --grpc_out=$(RULEDIR)".format(PREFIX)
    native.genrule(
        name = name + "_sources",
        srcs = imports,
        outs = [stem + suffix for stem in stems for suffix in (".h", ".cc")],
        cmd = command + " " + src,
    )
    native.cc_library(
        name = name,
        srcs = [stem + ".cc" for stem in stems],
        hdrs = [stem + ".h" for stem in stems],
        copts = ["-w"],
        includes = ["."],
        tags = ["generated"],
        deps = deps + ["@conda//:grpc" if service else "@conda//:protobuf"],
        **kwargs
    )
