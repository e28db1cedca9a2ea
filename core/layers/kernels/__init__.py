"""Triton kernels for training in bf16 on a GPU. Each is tested against the plain path of its layer.

At these sizes a step's cost is its number of kernels and its passes over the feed-forward activations. A few
fused kernels cut both, and unlike `torch.compile` they are built in seconds, once for all depths and lengths.
None uses atomics, so that a run repeats bit for bit.
"""
