"""The `pacexp` tab of TensorBoard."""
