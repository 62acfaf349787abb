"""How the agent reaches the CA and discovery, and proves who it is."""
