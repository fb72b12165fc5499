"""Routines that numba compiles for the CPU."""
