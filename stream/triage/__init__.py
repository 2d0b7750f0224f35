"""What becomes of alerts: following them, judging them, muting their repeats, sending them on."""
