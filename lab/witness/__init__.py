"""Shows the ledger to a git repository or a timestamp authority, and checks what they saw."""
