"""From the file that an author writes (a draft) to the pinned form that is hashed and run (a plan)."""
