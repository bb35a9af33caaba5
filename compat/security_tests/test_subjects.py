"""A certificate names the same user as it does in Kafka."""

import datetime
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.serialization import Encoding
from cryptography.x509 import NameAttribute, NameOID, RelativeDistinguishedName
from harness import java
from harness.processes import run
from klamm.broker.security.subjects import subject_of

ODD_TEXTS = ("a=b", "#a#", "  a b  ", 'a,b+c;"d"<e>\\', "Zoë 林", "a\0b", "\ra\r", "a\nb", " ")
ATTRIBUTES = (
    NameOID.COUNTRY_NAME,
    NameOID.DOMAIN_COMPONENT,
    NameOID.STREET_ADDRESS,
    NameOID.USER_ID,
    NameOID.EMAIL_ADDRESS,
    NameOID.SERIAL_NUMBER,
    NameOID.SURNAME,
    NameOID.DN_QUALIFIER,
    x509.ObjectIdentifier("1.3.6.1.4.1.99999.1"),
)


def certificate(*parts):
    name, key = x509.Name(map(RelativeDistinguishedName, parts)), Ed25519PrivateKey.generate()
    day = datetime.datetime(2030, 1, 1)
    return x509.CertificateBuilder(name, name, key.public_key(), 1, day, day).sign(key, None)


def test_subjects_are_spelt_as_java_spells_them():
    common, unit = NameAttribute(NameOID.COMMON_NAME, "orders"), NameOID.ORGANIZATIONAL_UNIT_NAME
    certificates = [
        *(certificate([NameAttribute(unit, text)], [common]) for text in ODD_TEXTS),
        *(certificate([NameAttribute(oid, "DE")], [common]) for oid in ATTRIBUTES),
        certificate([NameAttribute(NameOID.TITLE, "long " * 60)]),
        certificate([NameAttribute(unit, "a longer one"), common]),
    ]
    chain = "".join(each.public_bytes(Encoding.PEM).decode() for each in certificates)
    printed = run(*java.program(Path(__file__).with_name("Subjects.java")), input=chain).stdout
    theirs = [bytes.fromhex(line).decode() for line in printed.split()]
    assert [subject_of(each.public_bytes(Encoding.DER)) for each in certificates] == theirs
