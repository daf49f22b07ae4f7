"""Proposing, deciding and undoing changes to strategies on paper."""

from rainier_ab.forward import approvals, jury
from rainier_ab.services.requests import service

propose_change = service(jury.propose_change)
approve = service(approvals.approve)
reject = service(approvals.reject)
undo = service(approvals.undo)
