"""How istiod takes connections, and how it hands them to other replicas."""
