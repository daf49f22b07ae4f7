"""Halting orders on paper, and lifting halts."""

from rainier_ab.forward import halting
from rainier_ab.services.requests import service

halt = service(halting.halt)
resume = service(halting.resume)
