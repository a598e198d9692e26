"""What lasting usage, budgets and traces cost."""
