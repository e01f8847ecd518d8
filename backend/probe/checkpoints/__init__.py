"""Lists checkpoints, and reads what logs say of them."""
