"""HTTP/1.1 on h11, as a full framework would cost every pod 13 MB.

`server` and `client` are for asyncio, and `blocking` is for the short commands.
"""
