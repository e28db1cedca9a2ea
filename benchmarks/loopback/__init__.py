"""Real clusters and a real S3 server on this machine, for the fault target and the tests."""
