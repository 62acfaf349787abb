"""The operator's command, `meshpass`.

`main` gathers the subcommands. Each has a module or a package of its own name.
"""
