"""UNITE: masked pre-training and collaborative self-training (Reddy et al., 2024)."""
