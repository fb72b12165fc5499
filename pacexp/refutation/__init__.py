"""The search for counterexamples to a bound."""
