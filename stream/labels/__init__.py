"""Labels on their way in: their records, their files, and when each takes effect."""
