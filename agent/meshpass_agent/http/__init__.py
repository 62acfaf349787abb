"""HTTP/1.1 on h11, as a full framework would cost every pod 13 MB."""
