# @package _global_
# An arm of the study in docs/results.md: the whole path. The other arms build on this one.
data:
  validation: 0.08
model:
  max_source_tokens: 512
train:
  max_steps: 3000
  launches_per_source: 9
  learning_rate: 0.001
  adjust: false
