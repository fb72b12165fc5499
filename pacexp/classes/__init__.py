"""Hypothesis classes: VC dimension, growth, labelings and exact ERM."""

__all__ = []
