"""One folder for each framework, which `twinrun_probe.framework` describes."""
