"""An HTTPS client on the certificate files: python ssl_client.py 127.0.0.1:8443"""

import sys
from http.client import HTTPSConnection

from meshpass import Identity

with Identity.from_files("certs") as identity:  # the agent's OUTPUT_CERTS
    context = identity.client_context(expect="spiffe://cluster.local/ns/shop/sa/api")
    connection = HTTPSConnection(sys.argv[1], context=context, timeout=10)
    connection.request("GET", "/")
    print(connection.getresponse().read().decode())
