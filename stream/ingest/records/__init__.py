"""From records as bytes to a table of the fields that are wanted."""
