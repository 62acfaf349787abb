"""`doctor` and `config`. They look with the agent's own code, and change nothing."""
