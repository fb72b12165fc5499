"""Routines for the CPU, most of them loops that numba compiles. Each file ends in what the table calls."""
