"""Notes where times, files and metrics came from. `twinrun_results` reads them after the run."""
