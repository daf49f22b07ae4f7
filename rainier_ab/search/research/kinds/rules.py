"""The search space of a paper strategy."""

from operator import attrgetter

RulesKind = attrgetter("space")
