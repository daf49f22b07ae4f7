"""The expression language: its primitives, its parser and its typed trees."""
