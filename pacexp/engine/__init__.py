"""Sample, fit and measure, in chunks of trials, on an executor."""

import pacexp.measures  # noqa: F401  (defines the derived facts)
