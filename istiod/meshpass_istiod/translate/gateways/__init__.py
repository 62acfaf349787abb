"""What a proxy at the mesh's edge serves."""
