"""Learning emphysema from regional visual scores."""
