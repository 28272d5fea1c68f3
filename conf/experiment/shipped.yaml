# @package _global_
# The model that comes with the package, from the public timings that `llmperf import` read.
dataset: outputs/gpu
out: outputs/shipped
gpus:
  together: true
  per_group: {tuning-hub-gemm: 200, tuning-hub: 30, clblast: 25}
  # Chosen by cross-validation over the training and validation families.
  weights:
    hecbench: 0.4
    klaraptor: 3.6
    amaris: 1.2
    clblast: 1.8
    tuning-hub: 2
    tuning-hub-gemm: 6
  bypass_l1: [klaraptor]
  generated: 150
model:
  layers: 4
  max_source_tokens: 320
train:
  epochs: 4
  sources_per_step: 4
  learning_rate: 0.001
