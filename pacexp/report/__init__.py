"""Results as tables, figures, a web page, and the events and tab of TensorBoard."""
