"""Adapters for agent frameworks. Each is imported, with its framework, only when it is used."""
