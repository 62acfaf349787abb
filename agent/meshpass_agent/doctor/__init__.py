"""The commands `doctor` and `config`, which inspect a sidecar and change nothing.

`command` and `config_command` parse flags and print. `examination` runs the checks, each of which
is a module that yields the `findings`. They use the agent's own code, and go by its error types and
codes.
"""
