"""Listing and changing the users that log in with SCRAM."""

import secrets
from collections.abc import Sequence

from msgspec import Struct

from ...protocol.messages import alter_user_scram_credentials as alter
from ...protocol.messages import describe_user_scram_credentials as describe
from ..security.scram import ITERATIONS, salted_password
from .client import ClusterClient, CommandError, check

MECHANISMS = tuple(alter.MECHANISM_NUMBERS)


class User(Struct):
    name: str
    #: For each mechanism that the user has, how many times the password is hashed.
    iterations: dict[str, int]


async def list_users(client: ClusterClient) -> list[User]:
    """Users whom only a broker's JAAS entry names are not among them."""
    request = describe.DescribeUserScramCredentialsRequest(users=None)
    response = await client.request(None, describe.DESCRIBE_USER_SCRAM_CREDENTIALS, request)
    check(response)
    users = []
    for result in sorted(response.results, key=lambda each: each.user):
        check(result)
        held = {each.mechanism: each.iterations for each in result.credential_infos}
        numbers = alter.MECHANISM_NUMBERS.items()
        users.append(User(result.user, {name: held[n] for name, n in numbers if n in held}))
    return users


async def set_password(
    client: ClusterClient,
    name: str,
    password: str,
    mechanisms: Sequence[str] = MECHANISMS,
    iterations: int = ITERATIONS[0],
) -> None:
    """Creates the user if need be. Only a salted hash is sent."""
    if not password:
        raise CommandError("The password is empty.")
    if iterations not in ITERATIONS:
        raise CommandError(f"Iterations must be from {ITERATIONS[0]} to {ITERATIONS[-1]}.")
    for mechanism in mechanisms:  # A request may name a user only once.
        salt = secrets.token_bytes(24)
        change = alter.ScramCredentialUpsertion(
            name=name,
            mechanism=alter.MECHANISM_NUMBERS[mechanism],
            iterations=iterations,
            salt=salt,
            salted_password=salted_password(mechanism, password, salt, iterations),
        )
        await _alter(client, alter.AlterUserScramCredentialsRequest(upsertions=[change]))


async def delete_user(
    client: ClusterClient, name: str, mechanisms: Sequence[str] = MECHANISMS
) -> None:
    """Removes the user's passwords for those of `mechanisms` that it has."""
    held = next((user.iterations for user in await list_users(client) if user.name == name), {})
    doomed = [mechanism for mechanism in held if mechanism in mechanisms]
    if not doomed:
        raise CommandError(
            f"There is no user {name!r} with a password for {' or '.join(mechanisms)}."
        )
    for mechanism in doomed:
        number = alter.MECHANISM_NUMBERS[mechanism]
        change = alter.ScramCredentialDeletion(name=name, mechanism=number)
        await _alter(client, alter.AlterUserScramCredentialsRequest(deletions=[change]))


async def _alter(client: ClusterClient, request: alter.AlterUserScramCredentialsRequest) -> None:
    check((await client.ask_controller(alter.ALTER_USER_SCRAM_CREDENTIALS, request)).results[0])
