# @package _global_
# An arm of the study in docs/results.md: the whole path. The other arms build on this one.
model:
  max_source_tokens: 640
train:
  epochs: 4
  max_steps: 4000
  launches_per_source: 7
  sources_per_step: 3
  learning_rate: 0.001
  adjust: false
