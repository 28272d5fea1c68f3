# @package _global_
# The model that comes with the package, from the public timings that `llmperf import` read.
dataset: outputs/gpu
out: outputs/shipped
gpus:
  together: true
  per_group: {tuning-hub-gemm: 200, tuning-hub: 30, clblast: 25}
  # A wide set tells more of new kernels for each row, but its families have few rows each.
  weights: {hecbench: 0.4, klaraptor: 1.2, amaris: 1.2, clblast: 1.2, tuning-hub: 4, tuning-hub-gemm: 4}
  bypass_l1: [klaraptor]
model:
  layers: 4
  max_source_tokens: 320
train:
  epochs: 3
  sources_per_step: 4
  learning_rate: 0.001
