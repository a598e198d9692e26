"""How soon and how cheaply models are sized."""
