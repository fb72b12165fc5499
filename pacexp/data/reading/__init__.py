"""Reading tables as people save them. `pacexp.data` exports what is public here."""
