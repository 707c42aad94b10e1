# shellcheck shell=bash
# Runs on each node of the pools in site.toml. Tasks get the variables that it sets. Load your modules here.
export LAB_DATA=/projects/lab/data
