"""The default detector's last step: from its evidence to one score, and to reasons."""
