"""Reading tables, the roles of their columns, and joins."""
