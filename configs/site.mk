# Settings of your cluster, for `make slurm`. Copy this file and give SITE=yours.mk.

# Options for every job, such as --partition=short --account=lab.
SBATCH_OPTIONS ?= --time=2:00:00 --cpus-per-task=1
# How many tasks share the features, and how many the kernels.
SHARDS ?= 8
