"""From a study to its arms, and from those to runs with identities."""
