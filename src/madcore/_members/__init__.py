"""Kernels that run members on rows, and tell how rows lie."""
