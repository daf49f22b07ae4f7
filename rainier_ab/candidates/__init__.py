"""The candidate protocol, and the types of candidate that ship."""
