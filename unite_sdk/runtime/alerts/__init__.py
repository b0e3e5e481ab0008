"""What leaves the process while it watches: alerts, snapshots and metrics."""
