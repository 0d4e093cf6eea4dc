"""The CPU kernel: one fused, threaded forward pass over NF4 weights, which numba compiles."""
