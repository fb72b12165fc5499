"""Fast routines for particular devices, and the table that chooses among them."""
