"""Keeps one namespace from taking over another's hosts and addresses.

`owners.py` finds the owner, with the indexes of `names.py` and `addresses.py`. `reach.py` says what
a namespace's resources may affect, and `losses.py` reports where they are cut back.
`shared_ports.py` and `control_ports.py` cover services with no address, and a proxy's own ports.
"""
