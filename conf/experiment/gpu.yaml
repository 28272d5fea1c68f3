# @package _global_
# For a real GPU: the paper's 49 launches in the bands, larger ones beyond, and ten minutes in all.
launches:
  bands: 49
  growth: 2
  target_ms: 50
  memory_mb: 256
timing:
  max_minutes: 9
model:
  layers: null
train:
  epochs: 10
  learning_rate: 0.0002
