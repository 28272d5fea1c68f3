# @package _global_
# The LLMPerf paper's way: the language model reads the source and the launch, and nothing is counted.
train:
  text_only: true
