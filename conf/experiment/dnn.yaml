# @package _global_
# The model of neural networks' operators that comes with the package: see docs/dnn-results.md.
dataset: dnn-timings
out: outputs/dnn
dnn:
  fit: true
  # NeuSight's three unseen GPUs in every variant, and the RTX 4090, which is timm's test. The H200
  # has the chip of an H100, and the L40S that of an RTX 4090.
  unseen_gpus:
    [l4, a100-pcie-80gb, a100-sxm4-80gb, h100-sxm5-80gb, h100-pcie, h200, rtx-4090, l40s]
