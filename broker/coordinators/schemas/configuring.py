"""Commands that read and change configs and modes."""

from typing import Any

import msgspec
from msgspec.structs import replace

from ....protocol.acl import Operation
from ..machine import Turn
from .calls import Call
from .checks import LEVELS
from .contracts import check_rules
from .deleting import check_unreferenced, key_of
from .errors import Code, RegistryError, subject_not_found
from .records import CONFIG, MODE, Config, Mode, RegistryKey
from .rights import Rights
from .state import DEFAULT_LEVEL, IMPORT, READ_ONLY_MODES, READWRITE, Schemas
from .subjects import GLOBAL, check_scope, covers, split

_MODES = (READWRITE, *READ_ONLY_MODES, IMPORT)
# These have a config and a mode even if none was set.
_TOP = ("", GLOBAL)


def _inherits(call: Call) -> bool:
    return call.options.default_to_global or call.subject in _TOP


def config(state: Schemas, turn: Turn, call: Call, rights: Rights) -> Config:
    inherited = state.config_for(call.subject)
    if _inherits(call):
        return inherited
    if own := state.configs.get(call.subject):
        return replace(own, compatibility_level=inherited.compatibility_level)
    text = f"Subject '{call.subject}' has no compatibility level of its own"
    raise RegistryError(Code.CONFIG_NOT_SET, text)


def set_config(state: Schemas, turn: Turn, call: Call, rights: Rights) -> dict[str, Any]:
    """A setting that is left out stays, and one that is null goes."""
    check_scope(call.subject)
    changes = call.read(dict[str, Any])
    changes.pop("compatibilityLevel", None)  # It has that name only in replies.
    if "compatibility" in changes:
        level = changes.pop("compatibility")
        changes["compatibilityLevel"] = _one_of(level, tuple(LEVELS), Code.INVALID_LEVEL)
    if policy := changes.get("compatibilityPolicy"):
        changes["compatibilityPolicy"] = _one_of(policy, ("STRICT", "LENIENT"), Code.INVALID_LEVEL)
    if changes.get("validateFields") is True:
        raise RegistryError(Code.BAD_REQUEST, "This registry cannot check reserved fields.")
    if changes.get("alias"):  # An alias gives this subject's users access to the other subject.
        rights.check(Operation.ALTER, "")
    old = msgspec.to_builtins(state.configs.get(call.subject, Config()))
    try:
        new = msgspec.convert(old | changes, Config)
    except msgspec.ValidationError as error:
        raise RegistryError(Code.BAD_REQUEST, str(error)) from None
    check_rules(new.default_rule_set)
    check_rules(new.override_rule_set)
    state.check_writable(call.subject)
    turn.write([(RegistryKey(CONFIG, call.subject), new)])
    reply: dict[str, Any] = msgspec.to_builtins(replace(new, compatibility_level=None))
    return reply | ({"compatibility": new.compatibility_level} if new.compatibility_level else {})


def delete_config(state: Schemas, turn: Turn, call: Call, rights: Rights) -> Config:
    if call.subject not in (*_TOP, *state.configs):
        raise subject_not_found(call.subject)
    state.check_writable(call.subject)
    old = state.configs.get(call.subject, Config())
    turn.write(state.tombstones([RegistryKey(CONFIG, call.subject)]))
    return replace(old, compatibility_level=old.compatibility_level or DEFAULT_LEVEL)


def mode(state: Schemas, turn: Turn, call: Call, rights: Rights) -> Mode:
    if _inherits(call):
        return Mode(state.mode_for(call.subject))
    if call.subject not in state.modes:
        raise RegistryError(Code.MODE_NOT_SET, f"Subject '{call.subject}' has no mode of its own")
    return Mode(state.modes[call.subject])


def set_mode(state: Schemas, turn: Turn, call: Call, rights: Rights) -> dict[str, str]:
    scope = call.subject
    check_scope(scope)
    new = _one_of(call.read(dict[str, Any]).get("mode"), _MODES, Code.INVALID_MODE)
    if new is None:
        turn.write(state.tombstones([RegistryKey(MODE, scope)]))
        return {}
    leftovers = []
    if new == IMPORT:  # Ids belong to a whole context, and an import chooses them.
        rights.check(Operation.ALTER, "")
    if new == IMPORT and state.mode_for(scope) != IMPORT and not call.options.force:
        leftovers = list(state.under(scope))
        if not all(each.deleted for each in leftovers):
            text = "Cannot import since found existing subjects. Delete them, or use force=true."
            raise RegistryError(Code.NOT_PERMITTED, text)
        check_unreferenced(state, leftovers, permanent=True)
    turn.write([*state.tombstones(map(key_of, leftovers)), (RegistryKey(MODE, scope), Mode(new))])
    return {"mode": new}


def delete_mode(state: Schemas, turn: Turn, call: Call, rights: Rights) -> Mode:
    scope = call.subject
    recursive = call.options.recursive and not split(scope)[1]
    if not recursive and scope not in (*_TOP, *state.modes):
        raise subject_not_found(scope)
    old = state.modes.get(scope, READWRITE)
    scopes = [each for each in state.modes if each == scope or (recursive and covers(scope, each))]
    turn.write(state.tombstones(RegistryKey(MODE, each) for each in scopes))
    return Mode(old)


def _one_of(given: object, choices: tuple[str, ...], code: Code) -> str | None:
    if given is None:
        return None
    if str(given).upper() not in choices:
        what = "mode" if code is Code.INVALID_MODE else "compatibility level or policy"
        raise RegistryError(code, f"Invalid {what}: {given!r:.80} is none of {', '.join(choices)}.")
    return str(given).upper()
