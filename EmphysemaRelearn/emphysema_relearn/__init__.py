"""Learning tissue classes from ROIs whose doubtful labels the expert reviews."""
