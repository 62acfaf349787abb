"""Starts istiod: the one place that builds its parts and hands each what it needs.

`main.py` is the command line, and `server.py` opens the ports and starts everything in order. The
other files each wire one subject from `Assembly`, and `drain.py` handles shutdown.
"""
