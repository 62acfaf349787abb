"""The control plane: certificate authority and discovery."""
