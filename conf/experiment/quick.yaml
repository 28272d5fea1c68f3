# @package _global_
# To try the commands out: few launches, two layers, one epoch.
launches:
  bands: 7
  growth: 3
  local_sizes: [64, 256]
  target_ms: 2
  memory_mb: 16
model:
  layers: 2
train:
  epochs: 1
