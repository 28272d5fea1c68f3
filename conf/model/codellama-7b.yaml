# A LLaMA-style code model, under the Llama 2 licence. It needs a large GPU.
name: codellama/CodeLlama-7b-hf
max_source_tokens: 1920
lora_rank: 16
lora_alpha: 32
