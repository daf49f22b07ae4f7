"""Proposals, for changes to a paper strategy."""

from rainier_ab.candidates.search_space import Proposal, describe, override_between

__all__ = ["Proposal", "describe", "override_between"]
