"""The command `meshpass status`.

`command.py` asks istiod about its proxies and its configuration, and `output.py` prints the answer.
"""
