#!/usr/bin/env bash
# What `twinrun serve --slurm worker.sbatch` submits for each run. A job's own `gpus` and `timeout`
# take the place of --gres and --time.
#SBATCH --partition=gpu
#SBATCH --gres=gpu:1
#SBATCH --cpus-per-task=8
#SBATCH --mem=32G
#SBATCH --time=4:00:00

# Put the Python that jobs are to use on PATH here, as with `module load` or `conda activate`.

# The service sets TWINRUN_SERVER, TWINRUN_TOKEN and TWINRUN_ONE_RUN_OF. If a private authority signed
# its certificate, export TWINRUN_CA too.

# Runs get their folders here, so it should be the node's own disk.
export TWINRUN_HOME=${TMPDIR:-/tmp}/twinrun-$UID

# With exec, no shell is left that holds the token, and Slurm's signals reach the worker.
exec twinrun worker
