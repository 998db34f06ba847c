"""The switch agents, as the controller sees them: their sessions and their policies."""
