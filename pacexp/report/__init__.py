"""Show a run as tables, figures, a web page and TensorBoard's events. Nothing here needs torch."""
