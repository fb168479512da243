"""The typed spec: reading, overrides, and errors with key and line."""
