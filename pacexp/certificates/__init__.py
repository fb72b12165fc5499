"""How wrong one trained model can be: certificates, and the bounds for one's own training loop."""
