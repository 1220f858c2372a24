"""Access control: accounts and their roles, signing in, and the audit log of what each account did."""
