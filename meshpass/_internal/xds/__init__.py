"""The xDS stream rules, free of I/O, for both SDS and ADS.

`subscription` tracks what one client wants and has, `deliveries` the responses that await an ACK,
and `variants` the differences between state-of-the-world and delta.
"""
