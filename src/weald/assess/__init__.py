"""How far a score can be trusted: its baseline, its spread, and the cost of choosing."""
