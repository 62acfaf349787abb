"""The subcommands. Each has a module with `run(arguments)`, imported only if it is chosen."""
