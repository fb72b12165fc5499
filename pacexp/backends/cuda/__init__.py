"""Triton kernels in which one program trains one trial, so that a batch of fits is one launch.

A constant stands to the right of a tensor in these files: Triton's interpreter mistakes the other order
for a constant.
"""
