# 70% of the families train, 15% choose the checkpoint, and 15% are only reported.
validation: 0.15
test: 0.15
