# @package _global_
# An arm of the study in docs/results.md: the whole path. The other arms build on this one.
data:
  validation: 0.06
model:
  layers: 2
  max_source_tokens: 512
train:
  probe_sources: 2000
  max_steps: 3600
  launches_per_source: 6
  learning_rate: 0.0003
  adjust: false
