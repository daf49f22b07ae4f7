"""Searching for a better candidate, and asking a model to draft or review one."""

from rainier_ab.search import review
from rainier_ab.search.research import run
from rainier_ab.services.requests import service

run_research = service(run.run_research)
critique = service(review.critique)
post_mortem = service(review.post_mortem)
