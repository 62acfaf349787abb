"""The DNS proxy, which answers for the mesh's names and forwards the rest."""
