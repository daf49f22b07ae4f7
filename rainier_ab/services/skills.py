"""Asking a skill for a thesis, and measuring it at fixed cut-offs."""

from rainier_ab.services.requests import service
from rainier_ab.theses import golden, thesis

write_thesis = service(thesis.write_thesis)
evaluate_skill = service(golden.evaluate_skill)
