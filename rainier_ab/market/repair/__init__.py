"""Rebuilding damaged or missing files of market data from their sources."""
