"""Plans the users, ACLs and quotas of a seed."""

import secrets
from functools import partial

from ...protocol.errors import ErrorCode, KafkaError
from ..client import acls, quotas, users
from ..client.client import ClusterClient
from ..metadata.security import Acl
from .mistakes import at, key_of
from .plan import Plan


async def plan_users(plan: Plan) -> None:
    """A password that exists stays: no broker tells whether it is the seed's, or a later one."""
    wanted = plan.seed.document.users
    if not wanted:
        return
    with at("users"):
        held = {user.name: user.iterations for user in await users.list_users(plan.client)}
    for name, user in wanted.items():
        place, mechanisms = key_of("users", name), user.mechanisms or users.MECHANISMS
        if missing := [each for each in mechanisms if each not in held.get(name, ())]:
            if user.password is None:
                plan.note(place, "it has no password, and cannot log in until one is set")
            password = user.password or secrets.token_urlsafe(32)
            work = partial(
                users.set_password, plan.client, name, password, missing, user.iterations
            )
            plan.add(place, f"set a password for {' and '.join(missing)}", work)


async def existing_acls(client: ClusterClient) -> list[Acl] | None:
    """None if the brokers have no authorizer."""
    try:
        return await acls.list_acls(client)
    except KafkaError as error:
        if error.code is ErrorCode.SECURITY_DISABLED:
            return None
        raise


async def plan_acls(plan: Plan) -> None:
    if not plan.seed.acls:
        return
    with at("acls"):
        existing = await existing_acls(plan.client)
    if existing is None:
        plan.note("acls", "they are left out: without an authorizer, everyone may do everything")
        return
    held = set(existing)
    if missing := [acl for acl in dict.fromkeys(plan.seed.acls) if acl not in held]:
        plan.add("acls", f"add {len(missing)}", partial(acls.add_acls, plan.client, missing))


async def plan_quotas(plan: Plan) -> None:
    wanted = plan.seed.document.quotas
    if not wanted:
        return
    with at("quotas"):
        existing = await quotas.list_quotas(plan.client)
    for number, quota in enumerate(wanted, 1):
        old = next((each.limits for each in existing if each.entity == quota.entity), {})
        if changes := {key: limit for key, limit in quota.limits.items() if old.get(key) != limit}:
            work = partial(quotas.change_quotas, plan.client, quota.entity, changes)
            with at(place := f"quotas, number {number}"):
                await work(dry_run=True)
            plan.add(place, f"set {', '.join(changes)}", work)
