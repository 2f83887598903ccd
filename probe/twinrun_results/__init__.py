"""Turns the files that a run has left into a twinrun.v1.Results: a digest for each field.

It runs in the script's own Python once the run is over, and sees the files as the run did. It runs
none of the script's code, and loads neither torch nor the classes that a pickle names.

`run_files` picks the files, `formats` and `pickles` read them into `fields`, and `times` tells from
the probe's notes which values are times or made-up names.
"""
