"""libFuzzer targets for each parser of a peer's bytes."""
