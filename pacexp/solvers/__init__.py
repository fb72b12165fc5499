"""Solvers for the convex learners. Each has a torch path, and the busy ones a compiled CPU twin."""
