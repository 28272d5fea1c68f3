# The settings and their defaults are declared in llmperf/config.py; `--help` lists them.
defaults:
  - schema
  - model: smollm2-135m
  - data: default
  - _self_
  - experiment: null
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

# A command writes only to its `out` folder.
hydra:
  output_subdir: null
  run:
    dir: .
  sweep:
    dir: outputs/.multirun
    subdir: .
