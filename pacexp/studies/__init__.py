"""The studies that draw curves. Each returns a `Result`; start with `learning_curve`."""
