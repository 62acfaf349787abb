"""The CA's keys, and where they are kept.

`issuer.py` makes certificates, and `keys.py` gives the current issuer and roots to the rest of
istiod. They come from the operator's files (`plugged_in.py`), a Secret (`secret_root.py`) or the
state directory (`stored_root.py`). `keyring.py` is the state machine of a root's rotation.
"""
