"""Hand-centric adaptation for first-person video: TSM, a domain-adaptive hand detector, and TA3N."""
