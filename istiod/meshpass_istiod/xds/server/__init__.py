"""The xDS server, which pushes configuration to proxies.

`ads_service.py` accepts a stream. `publisher.py` builds a snapshot at each change and wakes the
streams, and `push_stream.py` sends each push, in the order that `session.py` decides.
"""
