"""Granted rates, guaranteed minimums and ceilings, for paths that are already chosen."""

from aidc_te.planning.rates.grant import Grant, grant
from aidc_te.planning.rates.invariant import CeilingError, check_plan

__all__ = ["CeilingError", "Grant", "check_plan", "grant"]
