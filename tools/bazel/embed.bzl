"""Embeds a text file in a program."""

def embedded_text(name, src):
    """Defines a library whose header `SRC.inc` is the file's text as a string literal."""
    native.genrule(
        name = name + "_literal",
        srcs = [src],
        outs = [src + ".inc"],
        cmd = "(printf 'R\"embedded('; cat $<; echo ')embedded\"') > $@",
    )
    native.cc_library(name = name, textual_hdrs = [src + ".inc"])
