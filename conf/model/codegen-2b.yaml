# The larger model of the LLMPerf paper. It needs a GPU.
name: Salesforce/codegen-2B-multi
max_source_tokens: 1920
lora_rank: 16
lora_alpha: 32
