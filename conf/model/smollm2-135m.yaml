name: HuggingFaceTB/SmolLM2-135M
# Of 30, so that two CPU cores train it in minutes. On a GPU, try model.layers=null.
layers: 4
