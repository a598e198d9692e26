"""How fast models arrive, and what they cost the origin."""
