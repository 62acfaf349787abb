"""What an operator may ask of istiod: by a socket in the state directory, or through a cluster."""
