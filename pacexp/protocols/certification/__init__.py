"""Certificates: how wrong a classifier can be, from rows that it has never seen."""
