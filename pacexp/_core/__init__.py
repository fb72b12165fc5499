"""Small private helpers that several packages share."""
