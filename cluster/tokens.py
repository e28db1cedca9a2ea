"""Ray's token, from wherever Ray looks for it. It is sent to the cluster, and never shown."""

import os
from pathlib import Path

from ray.exceptions import AuthenticationError

from cluster import ray_private
from cluster.work import ClusterError

PLACES = "RAY_AUTH_TOKEN, RAY_AUTH_TOKEN_PATH or ~/.ray/auth_token"
WITHOUT = "(for a cluster without tokens, set RAY_AUTH_MODE=disabled)"


def token_headers() -> dict[str, str]:
    """Empty where there is no token, which a dashboard without authentication accepts."""
    path = os.environ.get("RAY_AUTH_TOKEN_PATH")
    # Ray would abort the process.
    if (
        path
        and not os.environ.get("RAY_AUTH_TOKEN")
        and not (Path(path).is_file() and Path(path).read_bytes().strip())
    ):
        raise ClusterError(f"RAY_AUTH_TOKEN_PATH names {path}, which holds no token")
    try:
        return ray_private.token_headers()
    except AuthenticationError:
        return {}


def lacks_token() -> bool:
    return ray_private.tokens_are_on() and not token_headers()


def refusal(address: str) -> str:
    """Why a cluster turned this process away."""
    if not ray_private.tokens_are_on():
        return f"the cluster at {address} wants a token, and RAY_AUTH_MODE turns tokens off here"
    if lacks_token():
        return f"there is no token for the cluster at {address} in {PLACES} {WITHOUT}"
    return f"the cluster at {address} refused the token in {PLACES} {WITHOUT}"
