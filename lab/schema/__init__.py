"""What is written, hashed and stored: drafts, plans, claims, events and errors. No I/O."""
