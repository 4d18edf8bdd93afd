"""The cheapest mix of owned, reserved and on-demand GPUs for a measured demand."""
