"""How `--help` shows a command's positional arguments."""

from typing import Any

from typer.core import TyperCommand


class CommandWithArguments(TyperCommand):
    """Shows an argument by its name alone, where Typer would add its Python type.

    The context and the formatter are Click's, which Typer keeps in a private module.
    """

    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        return [piece.strip("{}") for piece in super().collect_usage_pieces(ctx)]

    def format_options(self, ctx: Any, formatter: Any) -> None:
        arguments, options = [], []
        for parameter in self.get_params(ctx):
            if record := parameter.get_help_record(ctx):
                if parameter.param_type_name == "argument":
                    arguments.append((record[0].split()[0], record[1]))
                else:
                    options.append(record)
        for title, rows in (("Arguments", arguments), ("Options", options)):
            with formatter.section(title):
                formatter.write_dl(rows)
