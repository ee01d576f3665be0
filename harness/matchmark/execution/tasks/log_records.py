"""Forwarding the log records of tasks to the handlers of the calling process."""

import json
import logging
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from logging.handlers import QueueHandler
from typing import Any

type LogFields = dict[str, Any]


@contextmanager
def install_default_handler() -> Iterator[None]:
    """Print records of level INFO and above on stderr, unless logging has been configured."""
    if logging.root.handlers:
        yield
        return
    handler, previous_level = logging.StreamHandler(), logging.root.level
    handler.setFormatter(logging.Formatter("%(module)s: %(levelname)s: %(message)s"))
    handler.addFilter(lambda record: not _has_named_handler(record))
    logging.root.addHandler(handler)
    logging.root.setLevel(min(previous_level, logging.INFO))
    try:
        yield
    finally:
        logging.root.removeHandler(handler)
        logging.root.setLevel(previous_level)


def get_log_levels() -> dict[str, int]:
    loggers = [logging.root, *logging.root.manager.loggerDict.values()]
    return {
        logger.name: logger.level
        for logger in loggers
        if isinstance(logger, logging.Logger) and (logger.level or logger is logging.root)
    }


def handle_log_record(fields: LogFields) -> None:
    """Pass a worker's record to this process's handlers, except those the worker also has."""
    record = logging.makeLogRecord(fields)
    logging.getLogger(None if fields["has_named_handler"] else record.name).handle(record)


class ForwardingHandler(QueueHandler):
    """A worker's root handler. It calls `send` with each record's fields as JSON values."""

    def __init__(self, send: Callable[[LogFields], None]) -> None:
        super().__init__(None)  # type: ignore[arg-type]
        self._send, self._pid = send, os.getpid()
        self._previous_levels: dict[str, int] = {}

    def set_levels(self, levels: dict[str, int]) -> None:
        """Apply the caller's `levels`, after undoing those of the previous call."""
        for name, level in self._previous_levels.items():
            logging.getLogger(name).setLevel(level)
        self._previous_levels = {name: logging.getLogger(name).level for name in levels}
        for name, level in levels.items():
            logging.getLogger(name).setLevel(level)

    def enqueue(self, record: logging.LogRecord) -> None:
        if os.getpid() != self._pid:  # a forked child must not write to the worker's pipe
            logging.StreamHandler().emit(record)
            return
        fields = json.loads(json.dumps(vars(record), default=str, skipkeys=True))
        self._send(fields | {"has_named_handler": _has_named_handler(record)})


def _has_named_handler(record: logging.LogRecord) -> bool:
    """Whether a logger below the root has already written the record."""
    logger = logging.getLogger(record.name)
    while logger.parent:
        if any(not isinstance(handler, logging.NullHandler) for handler in logger.handlers):
            return True
        logger = logger.parent
    return False
