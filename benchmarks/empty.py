"""A run that does nothing, to time what a study costs around its runs."""


def train(config: dict, run: object) -> dict[str, float]:
    return {"loss": 0.0}
