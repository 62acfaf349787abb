"""The command `meshpass check`. The checks themselves are in `meshpass_istiod.check`.

`command.py` has its options, `output.py` prints its diagnostics, and `agent.py` shows a pod's
settings to the agent, which istiod may not import.
"""
