"""Real producers and consumers as child processes, and mock ones that misbehave."""
