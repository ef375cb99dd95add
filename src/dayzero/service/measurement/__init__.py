"""What was shown, what it earned, and the experiments that compare scenarios."""
