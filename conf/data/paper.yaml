# The LLMPerf paper's split: 90 to 10, with no test part.
validation: 0.1
test: 0
