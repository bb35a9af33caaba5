"""Each nursery that a failure passes wraps it in a group. A user is told only of its cause."""


def first_cause(failure: BaseException) -> BaseException:
    while isinstance(failure, BaseExceptionGroup):
        failure = failure.exceptions[0]
    return failure
