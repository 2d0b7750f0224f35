"""Labels, and what is kept so that a late one can still teach."""
