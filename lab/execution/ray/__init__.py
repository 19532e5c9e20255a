"""Runs tasks on a Ray cluster. Its workers share no disk with the lab, and know no ledger."""
