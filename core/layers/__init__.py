"""Transformer layers that both workloads share. They work on packed tokens: see `layout`."""
