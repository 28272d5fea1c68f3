# @package _global_
# An arm of the study: the paper's method, on a base model with random weights.
defaults:
  - study_text
model:
  pretrained: false
