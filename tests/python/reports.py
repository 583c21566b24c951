import json


def report(process):
    """The JSON that one of the programs in peers/ prints before it ends."""
    return json.loads(next(line for line in process.succeeds().splitlines() if line[:1] == "{"))
