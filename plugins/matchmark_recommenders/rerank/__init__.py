"""Two-stage recommendation: members retrieve candidates, and a learned ranker orders them."""
