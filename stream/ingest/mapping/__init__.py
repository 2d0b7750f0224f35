"""Which of a record's fields are which, and the checks that every record passes."""
