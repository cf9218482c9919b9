"""Break an install under load, then recount it from its topics."""
