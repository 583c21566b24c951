"""`cudaring serve`: what its cameras cost, and how they come through outages."""
