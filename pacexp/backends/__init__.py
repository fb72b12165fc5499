"""Fast routines for particular devices. `table.py` chooses among them, and is the only way to reach them."""
