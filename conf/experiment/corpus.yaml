# @package _global_
# For thousands of kernels: 32 launches of each, from a fraction of a microsecond to 20 ms.
launches:
  growth: 1.35
  target_ms: 20
  per_kernel: 32
  local_sizes_per_kernel: 2
timing:
  noise: 0.04
  budget_s: 0.03
