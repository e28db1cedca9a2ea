"""Where work runs. The only package that imports Ray; knows nothing of models or studies."""
