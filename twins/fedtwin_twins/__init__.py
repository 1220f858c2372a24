"""What a process does. Pure: no file, network, database or clock."""
