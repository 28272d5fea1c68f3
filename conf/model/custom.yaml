# Any causal language model: model=HUB_NAME or model=FOLDER fills in the name.
name: ???
