"""EnvoyFilter. `spec.py` is its model, and `values.py` reads a patch's value as Envoy's proto."""
