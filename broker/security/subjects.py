"""From a client's certificate to its user name, by `ssl.principal.mapping.rules`."""

import re

import re2
from cryptography import x509

from ..config import ConfigError

_RULE = re.compile(r"\s*(?:DEFAULT|RULE:((?:\\.|[^\\/])*)/((?:\\.|[^\\/])*)/([LU]?))\s*(?:,|$)")
_IN_REPLACEMENT = re.compile(r"\\(.)|\$(\d)")
_KEYWORDS = {"CN", "L", "ST", "O", "OU", "C", "STREET", "DC", "UID"}
_SPECIAL = re.compile(r'[,=+<>#;"\\]|\A[ \r]+|[ \r]+\Z')


def subject_of(certificate: bytes) -> str:
    """As Java writes it (RFC 2253), so that ACLs made for Kafka match."""
    subject = x509.load_der_x509_certificate(certificate).subject
    return ",".join("+".join(map(_attribute, part)) for part in reversed(subject.rdns))


def _attribute(attribute: "x509.NameAttribute[str | bytes]") -> str:
    keyword, value = attribute.rfc4514_attribute_name, attribute.value
    if keyword in _KEYWORDS and isinstance(value, str):
        return f"{keyword}={_SPECIAL.sub(_escaped, value)}".replace("\0", "\\00")
    # A name of one attribute is a sequence of a set of a sequence of the type and the value.
    encoded = x509.Name([attribute]).public_bytes()
    for _ in range(3):
        encoded = encoded[2 + (encoded[1] - 0x80 if encoded[1] > 0x80 else 0) :]
    return f"{attribute.oid.dotted_string}=#{encoded[2 + encoded[1] :].hex()}"


def _escaped(found: re.Match[str]) -> str:
    return "".join(f"\\{character}" for character in found[0])


class SubjectRules:
    def __init__(self, text: str) -> None:
        self._rules = []
        position, quiet = 0, re2.Options()
        quiet.log_errors = False
        while position < len(text):
            rule = _RULE.match(text, position)
            if rule is None:
                raise ConfigError(f"ssl.principal.mapping.rules has no rule at {text[position:]!r}")
            try:
                pattern = None if rule[1] is None else re2.compile(rule[1], quiet)
            except re2.error:
                raise ConfigError(f"ssl.principal.mapping.rules cannot use {rule[1]!r}") from None
            self._rules.append((pattern, rule[2], rule[3]))
            position = rule.end()

    def user(self, subject: str) -> str | None:
        for pattern, replacement, case in self._rules:
            if pattern is None:
                return subject
            if found := pattern.fullmatch(subject):
                name = _fill_in(replacement, [subject, *found.groups("")])
                return {"L": name.lower(), "U": name.upper()}.get(case, name)
        return None


def _fill_in(replacement: str, groups: list[str]) -> str:
    def value(mark: re.Match[str]) -> str:
        return mark[1] or (groups[int(mark[2])] if int(mark[2]) < len(groups) else mark[0])

    return _IN_REPLACEMENT.sub(value, replacement)
