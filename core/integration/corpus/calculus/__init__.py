"""A rule-based integrator, which answers the exercises that the grammar of the `elementary` corpus draws."""
