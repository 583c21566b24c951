"""Results that every worker and every profile would otherwise compute again."""

import functools
import hashlib
import inspect
import os
import pickle
from pathlib import Path

from support import machine

FOLDER = machine.ROOT / "build/cache"


def on_disk(function):
    """Like functools.cache. The result may depend only on the arguments and the function's file."""
    source = Path(inspect.getfile(function)).read_text()

    @functools.cache
    @functools.wraps(function)
    def cached(*arguments, **keywords):
        key = repr((source, function.__name__, arguments, keywords))
        file = FOLDER / hashlib.sha256(key.encode()).hexdigest()
        if not file.exists():
            FOLDER.mkdir(parents=True, exist_ok=True)
            partial = file.with_suffix(f".{os.getpid()}")
            partial.write_bytes(pickle.dumps(function(*arguments, **keywords)))
            partial.rename(file)
        return pickle.loads(file.read_bytes())

    return cached
