"""Derived facts: what takes both the distribution and the learner to know."""

from pacexp.measures import risk  # noqa: F401
