"""What training asks of the vectors."""
