"""The users and the ACLs, and the forms that add and remove them."""

from collections.abc import Mapping
from typing import TypeVar

import msgspec
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from .....protocol.acl import Operation, PatternType, Permission, ResourceType
from ....client import acls, users
from ....client.client import ClusterClient
from ....metadata.security import Acl
from ...console import context_of
from ...forms import Form, done, form_of, preview
from ...rendering import paged, render

T = TypeVar("T")

_KINDS = ("topic", "group", "transactional_id", "cluster")
_PATTERNS = {"literal": PatternType.LITERAL, "prefixed": PatternType.PREFIXED}
_PERMISSIONS = {"allow": Permission.ALLOW, "deny": Permission.DENY}
_LONGEST_NAME = 1000


async def access(request: Request) -> Response:
    console, visitor = context_of(request)
    visitor.check_on_cluster(Operation.DESCRIBE)
    client, has_acls = console.client.for_visitor(visitor), visitor.broker.authorizer is not None
    wanted = request.query_params.get("q", "").strip().lower()
    found = await acls.list_acls(client) if has_acls else []
    found = [each for each in found if wanted in f"{each.principal}\n{each.name}".lower()]
    people = [each for each in await users.list_users(client) if wanted in each.name.lower()]
    return render(
        request,
        "admin/access",
        has_acls=has_acls,
        acls=paged(request, found),
        users=paged(request, people, "users"),
        operations=acls.OPERATIONS,
        kinds=_KINDS,
        # A name may hold characters that a page would not show, or a form not send, as they are.
        token=lambda value: msgspec.json.encode(value).hex(),
    )


async def _administering(request: Request) -> tuple[ClusterClient, Form]:
    (console, visitor), form = context_of(request), await form_of(request)
    visitor.check_on_cluster(Operation.ALTER)
    return console.client.for_visitor(visitor), form


def _from_token(form: Form, kind: type[T]) -> T:
    try:
        return msgspec.json.decode(bytes.fromhex(form.get("token", "")), type=kind)
    except (ValueError, msgspec.DecodeError):
        raise ValueError("The form is damaged. Load the page again.") from None


def _name_in(form: Form, field: str) -> str:
    if not 0 < len(name := form.get(field, "").strip()) <= _LONGEST_NAME:
        raise ValueError(f"The {field} must have 1 to {_LONGEST_NAME} characters.")
    return name


def _choice_in(form: Form, field: str, choices: Mapping[str, T]) -> T:
    if form.get(field) not in choices:
        raise ValueError(f"The {field} must be one of: {', '.join(choices)}.")
    return choices[form[field]]


async def set_password(request: Request) -> Response:
    client, form = await _administering(request)
    name = _from_token(form, str) if "token" in form else _name_in(form, "name")
    if "token" not in form and any(each.name == name for each in await users.list_users(client)):
        raise ValueError(f"The user {name} exists. Use “Set password” in its row.")
    await users.set_password(client, name, form.get("password", ""))
    return done(request, "/access", f"Set the password of {name}.")


async def delete_user(request: Request) -> Response:
    client, form = await _administering(request)
    await users.delete_user(client, name := _from_token(form, str))
    return done(request, "/access", f"Deleted the user {name}.")


def _acls_in(form: Form) -> list[Acl]:
    kind = _choice_in(form, "kind", {word: ResourceType[word.upper()] for word in _KINDS})
    pattern = _choice_in(form, "pattern", _PATTERNS)
    if kind is ResourceType.CLUSTER:
        resources = acls.resources_named(pattern, (), (), (), cluster=True)
    else:
        resources = [acls.Resource(kind, _name_in(form, "name"), pattern)]
    rights = acls.rights_on(resources, [_choice_in(form, "operation", acls.OPERATIONS)])
    hosts = [_name_in(form, "host")] if "host" in form else []
    permission = _choice_in(form, "permission", _PERMISSIONS)
    return acls.acls_for(permission, [_name_in(form, "principal")], rights, hosts)


async def add_acl(request: Request) -> Response:
    client, form = await _administering(request)
    (acl,) = _acls_in(form)
    if "confirmed" not in form:
        is_open = context_of(request)[1].broker.settings.allow_everyone_if_no_acl_found
        return preview(request, form, "admin/acl_preview", "yes", acl=acl, is_open=is_open)
    await acls.add_acls(client, [acl])
    return done(request, "/access", f"Added an ACL for {acl.principal}.")


async def remove_acl(request: Request) -> Response:
    client, form = await _administering(request)
    acl = _from_token(form, Acl)
    # As a filter, ANY or MATCH would remove many.
    if acl not in await acls.list_acls(client, [acls.resource_of(acl)]):
        raise ValueError("That ACL is gone already.")
    await acls.remove_acls(client, [acl])
    return done(request, "/access", f"Removed an ACL of {acl.principal}.")


ROUTES = [
    Route("/access", access),
    Route("/access/password", set_password, methods=["POST"]),
    Route("/access/delete-user", delete_user, methods=["POST"]),
    Route("/access/add-acl", add_acl, methods=["POST"]),
    Route("/access/remove-acl", remove_acl, methods=["POST"]),
]
