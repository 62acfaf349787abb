"""Access logs and tracing, which are added to listeners that are otherwise finished."""
