"""Every setting in force on a topic, a group or a broker, and the form that changes one."""

from urllib.parse import urlencode

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from .....protocol.acl import Operation
from ....api.admin.config_resources import authorized_kind
from ....client import configs
from ....client.configs import ALL_BROKERS, SettingsOwner
from ....config.keys.security import LinkKeys
from ....metadata.image import ConfigKind
from ...console import context_of
from ...forms import done, form_of, preview
from ...rendering import paged, render

_KINDS = {kind.name.lower(): kind for kind in ConfigKind}


def _owner(request: Request, operation: Operation) -> tuple[str, SettingsOwner]:
    """The one that the address names, as `?topic=orders`, and the word for its kind."""
    console, visitor = context_of(request)
    word = next((word for word in _KINDS if request.query_params.get(word)), None)
    if word is None:
        raise ValueError("The address must name a topic, a group or a broker.")
    owner = SettingsOwner(_KINDS[word], request.query_params[word])
    authorized_kind(visitor, operation, *owner)
    if owner.kind == ConfigKind.TOPIC:
        console.view.topic(owner.name)
    return word, owner


async def settings(request: Request) -> Response:
    console, visitor = context_of(request)
    word, owner = _owner(request, Operation.DESCRIBE_CONFIGS)
    client = console.client.for_visitor(visitor)
    found = await configs.describe_configs(client, owner, defaults=True, documented=True)
    wanted = request.query_params.get("q", "").strip().lower()
    found = [each for each in found if wanted in each.name]
    found.sort(key=lambda each: each.source == "default")
    return render(
        request,
        "admin/settings",
        kind=word,
        name=owner.name,
        settings=paged(request, found),
        of_listeners=LinkKeys.KEYS,
    )


async def change_setting(request: Request) -> Response:
    (console, visitor), form = context_of(request), await form_of(request)
    word, shown = _owner(request, Operation.ALTER_CONFIGS)
    _owner(request, Operation.DESCRIBE_CONFIGS)  # The preview shows the present value.
    for_all = shown.kind == ConfigKind.BROKER and form.get("scope") == "all"
    owner = SettingsOwner(shown.kind, ALL_BROKERS) if for_all else shown
    client, key = console.client.for_visitor(visitor), form.get("key", "")
    found = await configs.describe_configs(client, shown, defaults=True)
    old = next((each for each in found if each.name == key), None)
    if old is None:
        raise ValueError(f"There is no setting {key!r}.")
    if listener := form.get("listener", "").strip().lower():
        key = f"listener.name.{listener}.{key}"
        old = next((each for each in found if each.name == key), old)
    value = None if "unset" in form else form.get("value", "")
    changes, unset = ({}, [key]) if value is None else ({key: value}, [])
    await configs.change_configs(client, owner, changes, unset, dry_run="confirmed" not in form)
    if "confirmed" in form:
        notice = f"{'Unset' if unset else 'Changed'} {key}."
        return done(request, f"/settings?{urlencode({word: shown.name, 'q': key})}", notice)
    source = "all brokers" if for_all else word
    if value is None and all(layer[0] != source for layer in old.layers):
        raise ValueError(f"There is nothing to unset: its value comes from “{old.source}”.")
    return preview(
        request,
        form,
        "admin/setting_preview",
        "yes",
        old=old,
        value=value,
        inherited=next((layer for layer in old.layers if layer[0] != source), None),
        is_overridden=for_all and old.source == "broker",
    )


ROUTES = [Route("/settings", settings), Route("/settings", change_setting, methods=["POST"])]
