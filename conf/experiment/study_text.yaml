# @package _global_
# An arm of the study: the LLMPerf paper's method, which is told nothing that the analysis found.
defaults:
  - study_whole
model:
  loop_trips: false
train:
  text_only: true
