# The smaller model of the LLMPerf paper.
name: Salesforce/codegen-350M-multi
max_source_tokens: 1920
