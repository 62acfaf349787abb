# A captured sidecar in a mesh with no resources.
proxies:
  web.shop: {}
