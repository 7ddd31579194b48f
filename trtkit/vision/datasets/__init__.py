"""What the readers of labelled data have in common. Each format's reader is in its task's package."""
