"""What a cluster offers, and what jobs have used."""
