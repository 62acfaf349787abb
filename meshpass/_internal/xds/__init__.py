"""The xDS stream rules, free of I/O."""
