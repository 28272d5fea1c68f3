"""LLVM IR, from clang's text to one function in a form that is easy to run and count."""
