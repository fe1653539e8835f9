"""Many processes on one vault, while its logs change and they are killed."""
