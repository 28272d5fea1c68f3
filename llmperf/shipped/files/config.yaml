split: test
seed: 0
data:
  validation: 0.15
  test: 0.15
  split_seed: 0
  max_families: null
  also_test: []
  device: null
model:
  name: HuggingFaceTB/SmolLM2-135M
  revision: null
  layers: 4
  pretrained: true
  loop_trips: true
  max_source_tokens: 320
  lora_rank: 8
  lora_alpha: 16.0
train:
  epochs: 4
  max_steps: null
  probe_sources: 0
  learning_rate: 0.001
  launches_per_source: 12
  sources_per_step: 4
  precision: auto
  text_only: false
  adjust: true
  cpu: false
gpus:
  together: true
  per_group:
    tuning-hub-gemm: 200
    tuning-hub: 30
    clblast: 25
  weights:
    hecbench: 0.4
    klaraptor: 3.6
    amaris: 1.2
    clblast: 1.8
    tuning-hub: 2.0
    tuning-hub-gemm: 6.0
  bypass_l1:
  - klaraptor
  folds: 6
  generated: 150
