"""Experiments: specs, the evaluator, the holdout and its ledger, the registry and the bar."""
