"""Times beside peers. Nothing else should run meanwhile."""
