"""The real service on an embedded broker and generated traffic."""
