"""AlterUserScramCredentials and DescribeUserScramCredentials."""

from collections import Counter

from ....protocol.acl import Operation
from ....protocol.errors import ErrorCode, KafkaError
from ....protocol.messages import alter_user_scram_credentials as alter
from ....protocol.messages import describe_user_scram_credentials as describe
from ...metadata.image import Image
from ...metadata.records import Decision, ScramCredentialChanged
from ...metadata.security import ScramCredential
from ...security.scram import ITERATIONS, credential_of
from ..access import OnCluster
from ..caller import Caller
from ..registry import handles

MOST_CREDENTIALS = 100_000
_LONGEST_SALT = 1024
_MECHANISMS = {number: name for name, number in alter.MECHANISM_NUMBERS.items()}

Change = alter.ScramCredentialDeletion | alter.ScramCredentialUpsertion


def _changes(request: alter.AlterUserScramCredentialsRequest) -> list[Change]:
    return [*request.deletions, *request.upsertions]


def _failed(user: str, error: KafkaError) -> alter.AlterUserScramCredentialsResult:
    return alter.AlterUserScramCredentialsResult(
        user=user, error_code=error.code, error_message=error.message
    )


@handles(
    alter.ALTER_USER_SCRAM_CREDENTIALS,
    needs=OnCluster(Operation.ALTER),
    refuse=lambda caller, request, error: alter.AlterUserScramCredentialsResponse(
        results=[_failed(user, error) for user in {each.name: None for each in _changes(request)}]
    ),
)
async def alter_credentials(
    caller: Caller, request: alter.AlterUserScramCredentialsRequest
) -> alter.AlterUserScramCredentialsResponse:
    by_user: dict[str, list[Change]] = {}
    for change in _changes(request):
        by_user.setdefault(change.name, []).append(change)

    def decide(image: Image) -> Decision[alter.AlterUserScramCredentialsResponse]:
        response, records = alter.AlterUserScramCredentialsResponse(), []
        room = MOST_CREDENTIALS - len(image.scram_credentials)
        for user, changes in by_user.items():
            try:
                _check_changes(caller, image, changes)
                wanted = {_MECHANISMS[each.mechanism]: each for each in changes}
                new = sum((user, mechanism) not in image.scram_credentials for mechanism in wanted)
                own = [
                    ScramCredentialChanged(user, mechanism, _credential(mechanism, change))
                    for mechanism, change in wanted.items()
                ]
                if new > max(room, 0):
                    raise KafkaError(ErrorCode.POLICY_VIOLATION, "There are too many credentials")
                room -= new
                records += own
                response.results.append(
                    alter.AlterUserScramCredentialsResult(user=user, error_message=None)
                )
            except KafkaError as error:
                response.results.append(_failed(user, error))
        return Decision(response, records)

    return await caller.broker.cluster.propose(decide)


def _check_changes(caller: Caller, image: Image, changes: list[Change]) -> None:
    """Those of one user, in Kafka's order. Since KRaft it reads the first, and refuses a second."""
    takes_several = caller.broker.settings.behaviour.alters_scram_mechanisms_together
    read = changes if takes_several else changes[:1]
    twice = KafkaError(
        ErrorCode.DUPLICATE_RESOURCE,
        "A user credential cannot be altered twice in the same request",
    )
    for change in reversed(read):
        _refuse_idle_deletion(caller, change)
        _check_form(change)
    if len({each.mechanism for each in read}) < len(read):
        raise twice
    for change in read:
        is_stored = (change.name, _MECHANISMS[change.mechanism]) in image.scram_credentials
        if isinstance(change, alter.ScramCredentialDeletion) and not is_stored:
            raise KafkaError(
                ErrorCode.RESOURCE_NOT_FOUND,
                "Attempt to delete a user credential that does not exist",
            )
    if len(read) < len(changes):
        raise twice


def _refuse_idle_deletion(caller: Caller, change: Change) -> None:
    """The user would go on logging in, with the password of the JAAS entry."""
    is_deletion = isinstance(change, alter.ScramCredentialDeletion)
    mechanism = _MECHANISMS.get(change.mechanism, "")
    if is_deletion and caller.broker.listeners().has_jaas_user(change.name, mechanism):
        raise KafkaError(
            ErrorCode.POLICY_VIOLATION,
            "A JAAS entry names this user: remove it there first",
        )


def _check_form(change: Change) -> None:
    if not change.name:
        raise KafkaError(ErrorCode.UNACCEPTABLE_CREDENTIAL, "Username must not be empty")
    if change.mechanism not in _MECHANISMS:
        raise KafkaError(ErrorCode.UNSUPPORTED_SASL_MECHANISM, "Unknown SCRAM mechanism")
    if isinstance(change, alter.ScramCredentialUpsertion) and change.iterations not in ITERATIONS:
        amount = "few" if change.iterations < ITERATIONS[0] else "many"
        raise KafkaError(ErrorCode.UNACCEPTABLE_CREDENTIAL, f"Too {amount} iterations")


def _credential(mechanism: str, change: Change) -> ScramCredential | None:
    if isinstance(change, alter.ScramCredentialDeletion):
        return None
    if not change.salted_password or len(change.salt) > _LONGEST_SALT:
        raise KafkaError(ErrorCode.UNACCEPTABLE_CREDENTIAL, "No password, or too long a salt")
    return credential_of(mechanism, change.salt, change.iterations, change.salted_password)


def _refuse_description(
    caller: Caller, request: describe.DescribeUserScramCredentialsRequest, error: KafkaError
) -> describe.DescribeUserScramCredentialsResponse:
    nameless = describe.DescribeUserScramCredentialsResult(
        error_code=error.code, error_message=error.message
    )
    return describe.DescribeUserScramCredentialsResponse(
        error_code=error.code,
        error_message=error.message,
        results=[nameless] * len(request.users or ()),
    )


@handles(
    describe.DESCRIBE_USER_SCRAM_CREDENTIALS,
    needs=OnCluster(Operation.DESCRIBE),
    refuse=_refuse_description,
)
def describe_credentials(
    caller: Caller, request: describe.DescribeUserScramCredentialsRequest
) -> describe.DescribeUserScramCredentialsResponse:
    known: dict[str, list[describe.CredentialInfo]] = {}
    for (user, mechanism), credential in caller.broker.cluster.image.scram_credentials.items():
        known.setdefault(user, []).append(
            describe.CredentialInfo(
                mechanism=alter.MECHANISM_NUMBERS[mechanism], iterations=credential.iterations
            )
        )
    response = describe.DescribeUserScramCredentialsResponse()
    for user, count in Counter([each.name for each in request.users or ()] or [*known]).items():
        result = describe.DescribeUserScramCredentialsResult(user=user)
        if count > 1:
            result.error_code = ErrorCode.DUPLICATE_RESOURCE
            result.error_message = "Cannot describe the same user twice in a single request"
        elif user not in known:
            result.error_code = ErrorCode.RESOURCE_NOT_FOUND
            result.error_message = "Attempt to describe a user credential that does not exist"
        else:
            result.credential_infos = known[user]
        response.results.append(result)
    return response
