"""Everything that the agent is told at its start."""
