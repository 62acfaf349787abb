"""The certificate files in OUTPUT_CERTS, for programs that read them.

`writer` keeps them current, `folder` replaces them atomically, and `reload` tells the application.
"""
