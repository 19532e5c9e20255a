"""What people and agents are told about the record, as plain values."""
