"""The subcommands. Each module has `run(arguments)`, and is imported only if it is chosen."""
