"""From features and relations to vectors."""
