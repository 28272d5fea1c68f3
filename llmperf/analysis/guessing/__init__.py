"""The likeliest contents of memory that was not given, from what the kernel does with them."""
