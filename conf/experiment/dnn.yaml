# @package _global_
# The model of neural networks' operators that comes with the package: see docs/dnn-results.md.
dataset: dnn-timings
out: outputs/dnn
dnn:
  fit: true
  # NeuSight's three unseen GPUs in every variant, the H200 for being an H100's chip, and timm's test.
  unseen_gpus:
    [l4, a100-pcie-80gb, a100-sxm4-80gb, h100-sxm5-80gb, h100-pcie, h200, rtx-4090]
