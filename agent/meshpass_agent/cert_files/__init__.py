"""The certificate files, for programs that read them."""
