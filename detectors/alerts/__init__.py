"""From scores to p-values, suspects, incidents and alerts."""
