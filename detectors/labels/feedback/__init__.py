"""How the default detector learns from labels. ``docs/feedback.md`` explains it."""
