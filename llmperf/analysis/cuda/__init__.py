"""CUDA source to LLVM IR, with no CUDA toolkit."""
