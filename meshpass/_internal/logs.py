"""Log lines: one event to a line, whatever text the event quotes."""

import argparse
import json
import logging
import sys
from datetime import UTC, datetime

from meshpass._internal.errors import MeshpassError
from meshpass._internal.log_output import LogOutput

_LEVELS = {
    "debug": logging.DEBUG,
    "info": logging.INFO,
    "warn": logging.WARNING,
    "error": logging.ERROR,
    "fatal": logging.CRITICAL,
    "none": logging.CRITICAL + 1,
}
_LEVEL_NAMES = {number: name for name, number in _LEVELS.items()}
_ROOT = "meshpass"


def get_logger(scope: str) -> logging.Logger:
    """The logger that `--log_output_level=<scope>:<level>` controls."""
    return logging.getLogger(f"{_ROOT}.{scope}")


def printable(text: str) -> str:
    """Escape what could start a new line or steer a terminal."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)


def with_fields(**fields: str) -> dict[str, object]:
    """A log call's `extra`: more keys in a JSON line, or a last column of JSON in a text line."""
    return {"fields": fields}


def add_log_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--log_output_level",
        default="default:info",
        metavar="SCOPE:LEVEL,...",
        help="the log level for each scope, which is a log line's third column; "
        f"the levels are {', '.join(_LEVELS)} (default: %(default)s)",
    )
    parser.add_argument(
        "--log_as_json",
        nargs="?",
        const="true",
        default="false",
        type=_switch,
        metavar="true|false",
        help="write each log line as a JSON object",
    )


def _switch(text: str) -> str:
    """Parses a boolean in any of Go's spellings."""
    if text.lower() not in ("true", "t", "1", "false", "f", "0"):
        raise argparse.ArgumentTypeError("expected true or false")
    return "true" if text.lower() in ("true", "t", "1") else "false"


def configure_logging(flags: argparse.Namespace) -> None:
    # No line shows these, and looking them up is much of a line's cost.
    logging.logThreads = logging.logProcesses = logging.logMultiprocessing = False
    logging._srcfile = None  # despite its name, the logging HOWTO documents this switch
    handler: logging.Handler
    try:
        handler = LogOutput(sys.stderr.fileno())
    except (OSError, AttributeError):  # stderr is closed, or is no file
        handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(_Formatter(as_json=flags.log_as_json == "true"))
    # Other libraries stay at warnings: their debug lines may quote headers.
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.captureWarnings(True)
    logging.getLogger(_ROOT).setLevel(logging.INFO)
    named: list[logging.Logger] = []
    for term in filter(None, flags.log_output_level.split(",")):
        scope, _, level = term.strip().rpartition(":")
        if level not in _LEVELS:
            raise MeshpassError(
                f"--log_output_level has the unknown level {level!r}",
                f"Use one of {', '.join(_LEVELS)}.",
            )
        if scope in ("", "default", "all"):
            logging.getLogger().setLevel(max(_LEVELS[level], logging.WARNING))
            loggers = [logging.getLogger(_ROOT), *(named if scope == "all" else ())]
        else:
            named += (loggers := [get_logger(scope)])
        for logger in loggers:
            logger.setLevel(_LEVELS[level])


def write_last_words(program: str, message: str) -> None:
    """Writes them after the lines that are waiting, and does not wait for a stalled reader."""
    line = last_words(program, message)
    for handler in logging.getLogger().handlers:
        if isinstance(handler, LogOutput):
            handler.write(line)
            return
    print(line, file=sys.stderr)


def last_words(program: str, message: str) -> str:
    """The line with which a program ends. No log level silences it."""
    for handler in logging.getLogger().handlers:
        if isinstance(formatter := handler.formatter, _Formatter) and formatter.as_json:
            fields = {"name": program, "levelno": logging.CRITICAL, "msg": message}
            return formatter.format(logging.makeLogRecord(fields))
    return f"{program}: {printable(message)}"


class _Formatter(logging.Formatter):
    def __init__(self, *, as_json: bool) -> None:
        super().__init__()
        self.as_json = as_json

    def format(self, record: logging.LogRecord) -> str:
        message = record.getMessage()
        if record.exc_info:
            message += "\n" + self.formatException(record.exc_info)
        stamp = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="microseconds")
        fields = {
            "time": stamp.replace("+00:00", "Z"),
            "level": _LEVEL_NAMES.get(record.levelno, "info"),
            "scope": record.name.removeprefix(f"{_ROOT}."),
            "msg": message,
        }
        more = getattr(record, "fields", {})
        if self.as_json:
            return json.dumps(fields | more)
        line = "\t".join(map(printable, fields.values()))
        return f"{line}\t{json.dumps(more)}" if more else line
