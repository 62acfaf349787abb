"""RequestAuthentication: its model (`spec.py`), and the key sets that check tokens (`jwks.py`)."""
