"""The kinds of the Kubernetes Gateway API.

These models check only a resource's shape. A fault that the API gives a status condition is found
in `translate/gateway_api/`, so that the rest of the resource is still served.
"""
