"""Ray's token, from wherever Ray looks for it. It is sent to the cluster, and never shown."""

from ray._private.authentication.authentication_utils import is_token_auth_enabled
from ray._private.authentication.http_token_authentication import get_auth_headers_if_auth_enabled
from ray.exceptions import AuthenticationError

PLACES = "RAY_AUTH_TOKEN, RAY_AUTH_TOKEN_PATH or ~/.ray/auth_token"


def token_headers() -> dict[str, str]:
    """Empty where there is no token, which a cluster without authentication accepts."""
    try:
        return get_auth_headers_if_auth_enabled({})
    except AuthenticationError:
        return {}


def refusal(address: str) -> str:
    """Why a cluster turned this process away."""
    if not is_token_auth_enabled():
        return f"the cluster at {address} wants a token, and RAY_AUTH_MODE turns tokens off here"
    if not token_headers():
        return f"the cluster at {address} wants a token, and there is none in {PLACES}"
    return (
        f"the cluster at {address} refused the token in {PLACES}"
        " (for a cluster without tokens, set RAY_AUTH_MODE=disabled)"
    )
