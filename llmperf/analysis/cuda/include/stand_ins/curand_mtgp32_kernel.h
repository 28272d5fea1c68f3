// Clang's CUDA wrapper includes this header of cuRAND, which the nvidia extra does not have.
