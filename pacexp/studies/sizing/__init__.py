"""`sample_size` and its parts: the sizes that bounds guarantee, the simulated size, and their report."""
