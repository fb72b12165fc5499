"""The protocols that draw curves. Each returns a `Result`."""
