"""How JAX calls the kernels: primitives, lowering, buffers and export."""
