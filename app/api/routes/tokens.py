"""Routes that issue tokens, and those that only a token can call."""

import secrets
from functools import partial
from typing import Annotated

from fastapi import APIRouter, Body, Request

from app.api.problems import Problem, make_field_problem, make_unauthorized_problem
from app.api.routes.events import write_events
from app.api.routes.impressions import write_impressions
from app.api.schemas.tokens import Beacon, GuestMerge, SecretRotation, Token, TokenRequest
from app.api.server.authorization import Role
from app.api.server.routing import Route, accept_any_media_type
from app.api.server.service import Admin, Anyone, AnyoneOrWriter, Service, WriterOrToken
from app.api.server.token_signer import Claims
from app.api.tokens.write_access import authorize_writes

router = APIRouter(route_class=Route, tags=["Tokens"])

GUEST_RENEWAL_SECONDS = 30 * 86_400  # after expiry; a guest has no other proof of identity
MERGE_COST = 20  # in records of the rate limit
EXAMPLE_BEACON = {
    "token": "TOKEN",
    "impressions": [{"item_ids": ["heat"]}],
    "events": [{"user_id": "u1", "item_id": "heat", "type": "click"}],
}


@router.post("/tokens", openapi_extra={"security": [{}]})
async def create_token(
    service: AnyoneOrWriter,
    request: Request,
    body: Annotated[TokenRequest, Body(examples=[{"user_id": "u1"}, {}])],
) -> Token:
    """A short-lived token that acts for one user, and is safe to give to their browser.

    With `CIMF_GUEST_TOKENS=true`, a caller with no key can get one for a new guest.
    """
    user_id, guest_token = body.get("user_id"), body.get("guest_token")
    is_anonymous = "authorization" not in request.headers
    if user_id is not None or not (is_anonymous and service.settings.guest_tokens):
        await service.authorizer.authorize_request(request.scope, Role.WRITE)
    if user_id is not None and guest_token is not None:
        raise make_field_problem("body", "takes user_id or guest_token, not both")
    if user_id is not None:
        claims = Claims(user_id, is_guest=False)
    elif guest_token is not None:
        claims = await _verify_guest_token(service, guest_token)
        find_retirements = partial(service.store.users.get_retirements, [claims.user_id])
        if await service.executors.run("reading", find_retirements):
            raise make_unauthorized_problem("the guest was merged or deleted: ask for a new one")
    else:
        if is_anonymous:
            service.rate_limits.consume_guest_quota(request.scope)
        claims = Claims(f"guest-{secrets.token_hex(16)}", is_guest=True)
    token, expires_at = await service.authorizer.signer.sign_token(claims)
    return {"token": token, "user_id": claims.user_id, "expires_at": expires_at}


@router.post("/tokens/merge", status_code=204)
async def merge_guest(
    service: WriterOrToken, body: Annotated[GuestMerge, Body(examples=[{"guest_token": "TOKEN"}])]
) -> None:
    """Move a guest's history to the account whose token is in `Authorization`.

    The two tokens prove both identities. Repeating the request changes nothing.
    """
    if (token := service.token) is None or token.claims.is_guest:
        raise Problem(403, "this needs an account's token; a key can use /users/{user_id}/merge")
    guest = await _verify_guest_token(service, body["guest_token"])
    service.rate_limits.consume_write_quota(token.claims, token.client_network, MERGE_COST)

    def merge_history() -> None:
        service.recommender.flush_recorders()  # the guest may have only queued lists
        service.store.users.ensure_merged(token.claims.user_id, guest.user_id)

    await service.executors.run("writing", merge_history)


@router.post("/beacon", status_code=204)
@accept_any_media_type
async def send_beacon(
    service: Anyone, request: Request, body: Annotated[Beacon, Body(examples=[EXAMPLE_BEACON])]
) -> None:
    """Store a token's impressions and events, for `navigator.sendBeacon`, which sets no headers.

    The body is JSON, whatever its `Content-Type`.
    """
    token = await service.authorizer.authenticate_token(body["token"], request.scope)
    events, impressions = body.get("events", []), body.get("impressions", [])
    authorize_writes(service, token, events, impressions)
    if impressions:
        await write_impressions(service, impressions, token)
    if events:
        await write_events(service, events, token)


@router.post("/admin/tokens/rotate", status_code=204)
def rotate_token_secret(
    service: Admin, body: Annotated[SecretRotation, Body(examples=[{"revoke": False}])]
) -> None:
    """Sign with a new secret on every replica. The previous one is accepted until the next call."""
    service.store.token_secrets.rotate_secret(revoke=body.get("revoke", False))


async def _verify_guest_token(service: Service, guest_token: str) -> Claims:
    claims = await service.authorizer.signer.verify_token(guest_token, GUEST_RENEWAL_SECONDS)
    if not claims.is_guest:
        raise Problem(403, "`guest_token` is an account's token, not a guest's")
    return claims
