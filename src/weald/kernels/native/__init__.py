"""The small dialect that kernels are written in: buffers, structs, vectors and decorators."""
