"""The Kubernetes API: calls, and watches that keep a copy current."""
